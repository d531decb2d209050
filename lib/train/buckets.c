/* Sorting pairs by length, and splitting that order into batches. */
#include "train/buckets.h"

#include "base/memory.h"
#include "base/random.h"
#include "data/pair.h"
#include "model/config.h"

enum {
    INDEX_BITS = 42 /* memory runs out long before these do */
};
_Static_assert(TN_CONTEXT_LIMIT + 2 < 1 << (64 - INDEX_BITS), "a length fits above the index");

static int greater_first(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;
    return (a < b) - (a > b);
}

tn_status tn_buckets_open(tn_buckets *buckets, tn_shards *shards)
{
    TN_SCOPED(tn_pair) pair = {0};
    TN_TRY(tn_pair_open(&pair, tn_shards_vocab(shards), 1));
    buckets->count = tn_shards_documents(shards, TN_SPLIT_TRAIN);
    TN_TRY(TN_ALLOC(buckets->entries, buckets->count));
    for (uint64_t i = 0; i < buckets->count; i++) {
        TN_TRY(tn_pair_read(&pair, shards, TN_SPLIT_TRAIN, i));
        uint64_t length = tn_min(tn_pair_length(&pair), TN_CONTEXT_LIMIT + 1);
        buckets->entries[i] = length << INDEX_BITS | i;
    }
    qsort(buckets->entries, buckets->count, sizeof *buckets->entries, greater_first);
    return TN_OK;
}

void tn_buckets_release(tn_buckets *buckets)
{
    free(buckets->entries);
    *buckets = (tn_buckets){0};
}

size_t tn_buckets_length(const tn_buckets *buckets, uint64_t position)
{
    return buckets->entries[position] >> INDEX_BITS;
}

uint64_t tn_buckets_longer_than(const tn_buckets *buckets, size_t length)
{
    uint64_t low = 0;
    uint64_t high = buckets->count;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        if (tn_buckets_length(buckets, middle) > length)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

uint64_t tn_buckets_pair(const tn_buckets *buckets, uint64_t key, uint64_t position)
{
    size_t length = tn_buckets_length(buckets, position);
    uint64_t first = tn_buckets_longer_than(buckets, length);
    uint64_t size = tn_buckets_longer_than(buckets, length - 1) - first;
    uint64_t shuffled = tn_random_permutation(tn_random(key, length), size, position - first);
    return buckets->entries[first + shuffled] & (((uint64_t)1 << INDEX_BITS) - 1);
}

uint64_t tn_buckets_split(const tn_buckets *buckets, tn_budget budget, uint64_t *starts)
{
    uint64_t batches = 0;
    for (uint64_t position = 0; position < buckets->count; batches++) {
        if (starts)
            starts[batches] = position;
        position += budget.tokens / tn_min(tn_buckets_length(buckets, position), budget.context);
    }
    if (starts)
        starts[batches] = buckets->count;
    return batches;
}
