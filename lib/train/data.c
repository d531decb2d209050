/* Opening a run's data, and the facts that a plan is made from. */
#include "train/data.h"

#include "base/size.h"

static tn_status open_validation(tn_data *data, const char *path)
{
    TN_TRY(tn_shards_open(path, &data->val_shards));
    tn_content content = tn_shards_content(data->val_shards);
    if (data->is_pairs != (content == TN_CONTENT_PAIRS) ||
        data->is_preferences != (content == TN_CONTENT_PREFERENCES))
        return tn_fail(TN_ERROR_DATA, "%s: holds %s, but %s holds %s", path,
                       tn_content_name(content), data->name,
                       tn_content_name(tn_shards_content(data->shards)));
    if (!tn_vocab_equal(tn_shards_vocab(data->shards), tn_shards_vocab(data->val_shards)))
        return tn_fail(TN_ERROR_DATA, "%s: made with another tokenizer than %s", path, data->name);
    if (tn_shards_tokens(data->val_shards, TN_SPLIT_VAL) == 0)
        data->val_split = TN_SPLIT_TRAIN;
    if (tn_shards_tokens(data->val_shards, data->val_split) < 2)
        return tn_fail(TN_ERROR_DATA, "%s: too few tokens to validate on", path);
    return TN_OK;
}

static tn_status find_longest(tn_data *data)
{
    for (uint64_t i = 0; i < tn_min(data->conversations, TN_SURVEY_LIMIT); i++) {
        uint64_t first;
        uint64_t count;
        TN_TRY(tn_shards_document(data->shards, TN_SPLIT_TRAIN, i, &first, &count));
        data->longest = tn_max(data->longest, count);
    }
    return TN_OK;
}

tn_status tn_data_open(tn_data *data, const char *name, const char *path, const char *val_path)
{
    *data = (tn_data){.name = name, .val_split = TN_SPLIT_VAL};
    TN_TRY(tn_shards_open(path, &data->shards));
    data->is_pairs = tn_shards_content(data->shards) == TN_CONTENT_PAIRS;
    data->is_preferences = tn_shards_content(data->shards) == TN_CONTENT_PREFERENCES;
    data->tokens = tn_shards_tokens(data->shards, TN_SPLIT_TRAIN);
    if (data->tokens == 0)
        return tn_fail(TN_ERROR_DATA, "%s: holds no tokens to train on", name);
    if (val_path)
        TN_TRY(open_validation(data, val_path));
    else
        data->val_shards = data->shards;
    data->val_tokens = tn_shards_tokens(data->val_shards, data->val_split);
    data->is_chat = tn_shards_content(data->shards) == TN_CONTENT_CHAT || data->is_preferences;
    if (data->is_chat)
        data->conversations = tn_shards_documents(data->shards, TN_SPLIT_TRAIN);
    if (!data->is_pairs)
        return find_longest(data);
    TN_TRY(tn_buckets_open(&data->pairs, data->shards));
    data->longest = tn_buckets_length(&data->pairs, 0);
    return TN_OK;
}

void tn_data_release(tn_data *data)
{
    if (data->val_shards != data->shards)
        tn_shards_free(data->val_shards);
    tn_shards_free(data->shards);
    tn_buckets_release(&data->pairs);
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
uint64_t tn_data_examples(const tn_data *data, size_t context)
{
    if (data->is_pairs)
        return data->pairs.count;
    return data->is_chat ? data->conversations / tn_data_sequences(data)
                         : (data->tokens - 1) / context;
}

size_t tn_data_example_tokens(const tn_data *data, size_t context)
{
    if (data->is_pairs)
        return tn_min(data->tokens / (2 * data->pairs.count) + 1, context);
    if (!data->is_chat)
        return context;
    return tn_data_sequences(data) *
           tn_min(tn_divide_up(data->tokens, tn_max(data->conversations, 1)), context);
}

uint64_t tn_data_train_fingerprint(const tn_data *data)
{
    return tn_shards_fingerprint(data->shards, TN_SPLIT_TRAIN);
}

uint64_t tn_data_val_fingerprint(const tn_data *data)
{
    return tn_shards_fingerprint(data->val_shards, data->val_split);
}
