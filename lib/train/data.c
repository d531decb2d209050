/* Opening a run's data, and the facts that a plan is made from. */
#include "train/data.h"

#include "base/file.h"
#include "base/hash.h"
#include "base/size.h"

#include <inttypes.h>

/* Text and conversations have the same loss, so either can validate a run on the other. */
static bool can_validate(tn_content trained, tn_content other)
{
    return trained == other || ((trained == TN_CONTENT_TEXT || trained == TN_CONTENT_CHAT) &&
                                (other == TN_CONTENT_TEXT || other == TN_CONTENT_CHAT));
}

static tn_status expect_like_first(const tn_data *data, const tn_dataset *dataset, bool trains)
{
    tn_content first = tn_shards_content(data->shards), own = tn_shards_content(dataset->shards);
    if (trains ? own != first : !can_validate(first, own))
        return tn_fail(TN_ERROR_DATA, "%s: holds %s, but %s holds %s%s", dataset->name,
                       tn_content_name(own), data->name, tn_content_name(first),
                       trains ? "; all of a mixture must be of one kind" : "");
    const tn_vocab *vocab = tn_shards_vocab(data->shards),
                   *own_vocab = tn_shards_vocab(dataset->shards);
    if (!tn_vocab_equal(vocab, own_vocab))
        return tn_fail(TN_ERROR_DATA,
                       "%s: made with another tokenizer than %s; give tok the same -v for both",
                       dataset->name, data->name);
    /* The model's checkpoints carry only one. */
    if (trains && data->is_chat &&
        !tn_span_equal(tn_vocab_chat_template(vocab), tn_vocab_chat_template(own_vocab)))
        return tn_fail(
            TN_ERROR_DATA,
            "%s: made with another chat template than %s; give tok the same --template for both",
            dataset->name, data->name);
    return TN_OK;
}

static tn_status find_longest(tn_data *data, tn_dataset *dataset)
{
    if (data->is_pairs) {
        TN_TRY(tn_buckets_open(&dataset->pairs, dataset->shards));
        data->longest = tn_max(data->longest, tn_buckets_length(&dataset->pairs, 0));
    }
    for (uint64_t i = 0; i < tn_min(dataset->conversations, TN_SURVEY_LIMIT); i++) {
        uint64_t first;
        uint64_t count;
        TN_TRY(tn_shards_document(dataset->shards, TN_SPLIT_TRAIN, i, &first, &count));
        data->longest = tn_max(data->longest, count);
    }
    return TN_OK;
}

static tn_status open_for_training(tn_data *data, const char *name, const char *path)
{
    tn_dataset *dataset = &data->datasets[data->count++];
    *dataset = (tn_dataset){name, .val_split = TN_SPLIT_VAL};
    TN_TRY(tn_shards_open(path, &dataset->shards));
    if (!data->shards) {
        tn_content content = tn_shards_content(dataset->shards);
        data->shards = dataset->shards;
        data->is_pairs = content == TN_CONTENT_PAIRS;
        data->is_preferences = content == TN_CONTENT_PREFERENCES;
        data->is_chat = content == TN_CONTENT_CHAT || data->is_preferences;
    }
    TN_TRY(expect_like_first(data, dataset, true));
    dataset->tokens = tn_shards_tokens(dataset->shards, TN_SPLIT_TRAIN);
    if (dataset->tokens == 0)
        return tn_fail(TN_ERROR_DATA, "%s: holds no tokens to train on", name);
    dataset->val_tokens = tn_shards_tokens(dataset->shards, TN_SPLIT_VAL);
    if (data->is_chat)
        dataset->conversations = tn_shards_documents(dataset->shards, TN_SPLIT_TRAIN);
    TN_TRY(find_longest(data, dataset));
    data->tokens += dataset->tokens;
    data->val_tokens += dataset->val_tokens;
    data->conversations += dataset->conversations;
    data->pair_count += dataset->pairs.count;
    return TN_OK;
}

static tn_status open_for_validation(tn_data *data, const char *path)
{
    tn_dataset *dataset = &data->datasets[data->count++];
    *dataset = (tn_dataset){path, .val_split = TN_SPLIT_VAL};
    TN_TRY(tn_shards_open(path, &dataset->shards));
    TN_TRY(expect_like_first(data, dataset, false));
    if (tn_shards_tokens(dataset->shards, TN_SPLIT_VAL) == 0)
        dataset->val_split = TN_SPLIT_TRAIN;
    dataset->val_tokens = tn_shards_tokens(dataset->shards, dataset->val_split);
    if (dataset->val_tokens < 2)
        return tn_fail(TN_ERROR_DATA, "%s: too few tokens to validate on", path);
    return TN_OK;
}

static tn_status refuse_repeats(const tn_data *data)
{
    for (size_t i = 1; i < data->named_count; i++)
        for (size_t j = 0; j < i; j++)
            if (tn_is_same_file(tn_shards_path(data->datasets[i].shards),
                                tn_shards_path(data->datasets[j].shards)))
                return tn_fail_usage("%s: is named twice; name it once, and if it should be drawn "
                                     "more often, use `weights`",
                                     data->datasets[i].name);
    return TN_OK;
}

static size_t length_of(const tn_path_list *list)
{
    return list ? list->count : 0;
}

tn_status tn_data_open(tn_data *data, tn_data_request request)
{
    *data = (tn_data){.name = request.name, .train_count = 1 + length_of(request.also_data)};
    data->named_count = data->train_count + length_of(request.also_val);
    if (data->named_count > TN_DATASET_LIMIT)
        return tn_fail_usage("%zu directories are past the limit of %d", data->named_count,
                             TN_DATASET_LIMIT);
    if (request.weights)
        TN_TRY_AT(tn_parse_weights(request.weights, &data->weights, NULL), "`weights`");
    if (data->weights.count > 0 && data->weights.count != data->train_count)
        return tn_fail_usage(
            "`weights` is %s, but %zu %s trained on; give one for each, or " TN_WEIGHTS_BY_SIZE,
            request.weights, data->train_count,
            data->train_count == 1 ? "directory is" : "directories are");

    TN_TRY(open_for_training(data, request.name, request.path));
    for (size_t i = 0; i < length_of(request.also_data); i++)
        TN_TRY(open_for_training(data, request.also_data->items[i], request.also_data->items[i]));
    for (size_t i = 0; i < length_of(request.also_val); i++)
        TN_TRY(open_for_validation(data, request.also_val->items[i]));
    TN_TRY(refuse_repeats(data));
    if (!request.val_data)
        return TN_OK;
    TN_TRY(open_for_validation(data, request.val_data));
    data->val_tokens = data->datasets[data->named_count].val_tokens;
    if (tn_data_columns(data) == 0)
        data->datasets[0].val_tokens = 0; /* its loss would be shown nowhere */
    return TN_OK;
}

void tn_data_release(tn_data *data)
{
    for (size_t i = 0; i < data->count; i++) {
        tn_shards_free(data->datasets[i].shards);
        tn_buckets_release(&data->datasets[i].pairs);
    }
    tn_vocab_free(data->vocab);
    *data = (tn_data){0};
}

size_t tn_data_vocabulary(const tn_data *data)
{
    return tn_vocab_size(tn_shards_vocab(data->shards));
}

size_t tn_data_sequences(const tn_data *data)
{
    return tn_example_documents(tn_shards_content(data->shards));
}

/* A window's last target is the token after it. */
uint64_t tn_dataset_examples(const tn_dataset *dataset, size_t context)
{
    tn_content content = tn_shards_content(dataset->shards);
    if (content == TN_CONTENT_TEXT)
        return (dataset->tokens - 1) / context;
    return tn_shards_documents(dataset->shards, TN_SPLIT_TRAIN) / tn_example_documents(content);
}

uint64_t tn_data_examples(const tn_data *data, size_t context)
{
    uint64_t examples = 0;
    for (size_t i = 0; i < data->train_count; i++)
        examples += tn_dataset_examples(&data->datasets[i], context);
    return examples;
}

size_t tn_data_example_tokens(const tn_data *data, size_t context)
{
    if (data->is_pairs)
        return tn_min(data->tokens / (2 * data->pair_count) + 1, context);
    if (!data->is_chat)
        return context;
    return tn_data_sequences(data) *
           tn_min(tn_divide_up(data->tokens, tn_max(data->conversations, 1)), context);
}

tn_status tn_data_expect_examples(const tn_data *data, size_t context)
{
    for (const tn_dataset *set = data->datasets; set < data->datasets + data->train_count; set++)
        if (tn_dataset_examples(set, context) == 0)
            return tn_fail(TN_ERROR_DATA,
                           "%s: %" PRIu64 " training tokens are too few for a context of %zu, "
                           "which needs %zu; use more text or a shorter `context`",
                           set->name, set->tokens, context, context + 1);
    return TN_OK;
}

uint64_t tn_data_validated_tokens(const tn_data *data, uint64_t cap)
{
    uint64_t tokens = 0;
    for (size_t i = 0; i < data->count; i++)
        tokens += tn_min(data->datasets[i].val_tokens, cap ? cap : UINT64_MAX);
    return tokens;
}

uint64_t tn_data_most_val_tokens(const tn_data *data)
{
    uint64_t most = 0;
    for (size_t i = 0; i < data->count; i++)
        most = tn_max(most, data->datasets[i].val_tokens);
    return most;
}

/* The fingerprint of a list. That of one item is the item's own, since 0 mixes to 0. */
static uint64_t followed_by(uint64_t earlier, const tn_dataset *dataset, tn_split split)
{
    return tn_split_mix(earlier) + tn_shards_fingerprint(dataset->shards, split);
}

uint64_t tn_data_train_fingerprint(const tn_data *data)
{
    uint64_t fingerprint = 0;
    for (size_t i = 0; i < data->train_count; i++)
        fingerprint = followed_by(fingerprint, &data->datasets[i], TN_SPLIT_TRAIN);
    return fingerprint;
}

uint64_t tn_data_val_fingerprint(const tn_data *data)
{
    uint64_t fingerprint = 0;
    for (size_t i = tn_data_columns(data) > 0 ? 0 : data->count - 1; i < data->count; i++)
        fingerprint = followed_by(fingerprint, &data->datasets[i], data->datasets[i].val_split);
    return fingerprint;
}
