/* Reading windows of text, conversations and pairs. */
#include "train/loader.h"

#include "base/memory.h"
#include "base/random.h"

tn_status tn_loader_open(tn_loader *loader, const tn_data *data, size_t context, uint64_t seed)
{
    *loader = (tn_loader){.data = data,
                          .context = context,
                          .key = tn_random(seed, TN_RANDOM_SHUFFLE),
                          .epoch_size = tn_data_examples(data, context)};
    if (data->is_pairs)
        return tn_pair_open(&loader->pair, tn_shards_vocab(data->shards), context);
    TN_TRY(TN_ALLOC(loader->ids, context + 1));
    TN_TRY(TN_ALLOC(loader->roles, context + 1));
    return TN_ALLOC(loader->targets, context);
}

void tn_loader_release(tn_loader *loader)
{
    free(loader->ids);
    free(loader->roles);
    free(loader->targets);
    free(loader->batch_starts);
    tn_pair_release(&loader->pair);
    *loader = (tn_loader){0};
}

tn_status tn_loader_bucket(tn_loader *loader, size_t batch_tokens)
{
    tn_budget budget = {batch_tokens, loader->context};
    loader->batch_count = tn_buckets_split(&loader->data->pairs, budget, NULL);
    TN_TRY(TN_ALLOC(loader->batch_starts, loader->batch_count + 1));
    tn_buckets_split(&loader->data->pairs, budget, loader->batch_starts);
    return TN_OK;
}

tn_example_range tn_loader_batch(const tn_loader *loader, uint64_t step, size_t size)
{
    if (!loader->batch_starts)
        return (tn_example_range){step * size, size};
    uint64_t epoch = step / loader->batch_count;
    uint64_t batch = tn_random_permutation(tn_random(~loader->key, epoch), loader->batch_count,
                                           step % loader->batch_count);
    const uint64_t *start = &loader->batch_starts[batch];
    return (tn_example_range){epoch * loader->epoch_size + start[0], start[1] - start[0]};
}

/* Makes an example of `count` tokens: all but the last are inputs, and each is the target of the
 * one before. Fewer than two make one input with no target. */
static tn_status read_tokens(tn_loader *loader, tn_shards *shards, tn_split split, uint64_t first,
                             size_t count, tn_loaded *loaded)
{
    bool has_roles = loader->data->is_chat;
    loader->ids[0] = 0;
    loader->targets[0] = TN_NO_TARGET;
    TN_TRY(
        tn_shards_read(shards, split, first, count, loader->ids, has_roles ? loader->roles : NULL));
    *loaded = (tn_loaded){.example = {loader->ids, loader->targets, tn_max(count, 2) - 1}};
    for (size_t i = 1; i < count; i++) {
        bool is_target = !has_roles || loader->roles[i] == TN_ROLE_TARGET;
        loader->targets[i - 1] = is_target ? (int32_t)loader->ids[i] : TN_NO_TARGET;
        loaded->target_count += is_target;
    }
    return TN_OK;
}

tn_status tn_loader_read_conversation(tn_loader *loader, bool is_held_out, uint64_t index,
                                      tn_loaded *loaded)
{
    tn_shards *shards = is_held_out ? loader->data->val_shards : loader->data->shards;
    tn_split split = is_held_out ? loader->data->val_split : TN_SPLIT_TRAIN;
    uint64_t first;
    uint64_t count;
    TN_TRY(tn_shards_document(shards, split, index, &first, &count));
    TN_TRY(read_tokens(loader, shards, split, first, tn_min(count, loader->context + 1), loaded));
    loaded->was_truncated = count > loader->context + 1;
    return TN_OK;
}

/* BOS takes the place of an input, so that windows keep their size: of each end of text, which is
 * still a target, and of the first, since generation pins BOS there. What follows the first is a
 * target only if it begins a document. */
static void put_bos(tn_loader *loader, tn_loaded *loaded)
{
    const tn_data *data = loader->data;
    uint32_t bos = tn_vocab_special(data->vocab, TN_BEGIN_TEXT), *ids = loader->ids;
    uint32_t separator = tn_vocab_special(tn_shards_vocab(data->shards), TN_END_OF_TEXT);
    for (size_t i = 0; i < loader->context; i++)
        if (ids[i] == separator && ids[i + 1] != bos)
            ids[i] = bos;
    if (ids[0] != bos && loader->context > 1) {
        ids[0] = bos;
        loader->targets[0] = TN_NO_TARGET;
        loaded->target_count--;
    }
}

/* No end of text comes before the first document, so its window moves up to make room for BOS. */
static void begin_with_bos(tn_loader *loader)
{
    uint32_t bos = tn_vocab_special(loader->data->vocab, TN_BEGIN_TEXT);
    if (loader->ids[0] == bos)
        return;
    memmove(loader->ids + 1, loader->ids, loader->context * sizeof *loader->ids);
    loader->ids[0] = bos;
    for (size_t i = 0; i < loader->context; i++)
        loader->targets[i] = (int32_t)loader->ids[i + 1];
}

/* Each epoch after the first shifts the windows, so that a token is not always seen after the same
 * few others. A window shifted past the end takes the gap left at the start. */
static tn_status read_window(tn_loader *loader, uint64_t epoch, uint64_t index, tn_loaded *loaded)
{
    uint64_t shift = epoch == 0 ? 0 : tn_random(~loader->key, epoch) % loader->context;
    uint64_t first = index * loader->context + shift;
    if (first + loader->context >= loader->data->tokens)
        first = 0;
    TN_TRY(read_tokens(loader, loader->data->shards, TN_SPLIT_TRAIN, first, loader->context + 1,
                       loaded));
    if (loader->data->adds_bos && first == 0)
        begin_with_bos(loader);
    if (loader->data->adds_bos)
        put_bos(loader, loaded);
    return TN_OK;
}

static tn_status read_pair(tn_loader *loader, uint64_t index, tn_loaded *loaded)
{
    TN_TRY(tn_pair_read(&loader->pair, loader->data->shards, TN_SPLIT_TRAIN, index));
    tn_example example = tn_pair_example(&loader->pair);
    *loaded = (tn_loaded){example, example.count, tn_pair_length(&loader->pair) > loader->context};
    return TN_OK;
}

uint64_t tn_loader_index(const tn_loader *loader, uint64_t number)
{
    uint64_t key = tn_random(loader->key, number / loader->epoch_size);
    uint64_t position = number % loader->epoch_size;
    return loader->batch_starts ? tn_buckets_pair(&loader->data->pairs, key, position)
                                : tn_random_permutation(key, loader->epoch_size, position);
}

tn_status tn_loader_read(tn_loader *loader, uint64_t number, tn_loaded *loaded)
{
    uint64_t index = tn_loader_index(loader, number);
    if (loader->data->is_pairs)
        return read_pair(loader, index, loaded);
    if (loader->data->is_chat)
        return tn_loader_read_conversation(loader, false, index * tn_data_sequences(loader->data),
                                           loaded);
    return read_window(loader, number / loader->epoch_size, index, loaded);
}

void tn_count_truncation(tn_truncation_count *count, const tn_loaded *loaded)
{
    count->conversations++;
    count->truncated += loaded->was_truncated;
    count->without_targets += loaded->target_count == 0;
}

tn_status tn_loader_survey(tn_loader *loader, tn_truncation_count *count)
{
    *count = (tn_truncation_count){0};
    for (uint64_t i = 0; i < tn_min(loader->data->conversations, TN_SURVEY_LIMIT); i++) {
        tn_loaded loaded;
        TN_TRY(tn_loader_read_conversation(loader, false, i, &loaded));
        tn_count_truncation(count, &loaded);
    }
    return TN_OK;
}

tn_status tn_loader_expect_targets(tn_loader *loader)
{
    const tn_data *data = loader->data;
    tn_loaded loaded = {0};
    for (uint64_t i = 0; i < data->conversations && loaded.target_count == 0; i++)
        TN_TRY(tn_loader_read_conversation(loader, false, i, &loaded));
    if (!data->is_chat || loaded.target_count > 0)
        return TN_OK;
    return tn_fail(TN_ERROR_DATA,
                   "%s: no conversation has a reply within the context of %zu, so there is nothing "
                   "to learn; use a longer `context`",
                   data->name, loader->context);
}
