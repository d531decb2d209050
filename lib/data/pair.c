/* Making an example of a source and its translation. */
#include "data/pair.h"

#include "base/memory.h"

enum {
    READ_SIZE = 256 /* tokens taken from a shard at once */
};

tn_status tn_pair_open(tn_pair *pair, const tn_vocab *vocab, size_t context)
{
    *pair = (tn_pair){.context = context};
    TN_TRY(tn_pair_mark(vocab, &pair->mark));
    TN_TRY(TN_ALLOC(pair->source, context));
    TN_TRY(TN_ALLOC(pair->inputs, context + 1));
    return TN_ALLOC(pair->targets, context);
}

void tn_pair_release(tn_pair *pair)
{
    free(pair->source);
    free(pair->inputs);
    free(pair->targets);
    *pair = (tn_pair){0};
}

void tn_pair_clear(tn_pair *pair)
{
    pair->source_length = 0;
    pair->target_length = 0;
}

void tn_pair_add(tn_pair *pair, uint32_t id, tn_role role)
{
    bool is_target = role == TN_ROLE_TARGET;
    uint32_t *side = is_target ? pair->inputs + 1 : pair->source;
    uint64_t *length = is_target ? &pair->target_length : &pair->source_length;
    if (*length < pair->context)
        side[*length] = id;
    ++*length;
}

tn_status tn_pair_read(tn_pair *pair, tn_shards *shards, tn_split split, uint64_t index)
{
    uint64_t first;
    uint64_t count;
    TN_TRY(tn_shards_document(shards, split, index, &first, &count));
    tn_pair_clear(pair);
    for (uint64_t done = 0; done < count; done += READ_SIZE) {
        uint32_t ids[READ_SIZE];
        uint8_t roles[READ_SIZE];
        size_t size = tn_min(READ_SIZE, count - done);
        TN_TRY(tn_shards_read(shards, split, first + done, size, ids, roles));
        for (size_t i = 0; i < size; i++)
            tn_pair_add(pair, ids[i], (tn_role)roles[i]);
    }
    return TN_OK;
}

uint64_t tn_pair_length(const tn_pair *pair)
{
    return tn_max(pair->source_length, pair->target_length) + 1;
}

tn_example tn_pair_example(tn_pair *pair)
{
    size_t source_count = tn_min(pair->source_length + 1, pair->context);
    size_t count = tn_min(pair->target_length + 1, pair->context);
    pair->source[source_count - 1] = pair->mark;
    pair->inputs[0] = pair->mark;
    for (size_t i = 0; i < count; i++)
        pair->targets[i] = (int32_t)(i < pair->target_length ? pair->inputs[i + 1] : pair->mark);
    return (tn_example){pair->inputs, pair->targets, count, .source = pair->source,
                        .source_count = source_count};
}
