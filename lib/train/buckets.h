/* Length bucketing: translation pairs sorted by length, and batched under a token budget.
 *
 * The order runs from the longest pair to the shortest, and is split into batches. Each takes as
 * many pairs as would fit the budget if all were as long as its first. With a budget of 12:
 *
 *     lengths    6 5 | 4 4 4 | 4 3 3 | 2 2
 *
 * Pairs of one length, a bucket, are shuffled among themselves in each epoch. That moves no border,
 * so every epoch has as many batches, and a step's batch is found without going through the others.
 */
#ifndef TRAIN_BUCKETS_H
#define TRAIN_BUCKETS_H

#include "data/shards.h"

/* Starts as {0}. */
typedef struct tn_buckets {
    uint64_t *entries; /* a pair's length in the high bits, and its index in the low */
    uint64_t count;
} tn_buckets;

/* Reads all of the training split, which must hold a pair. Lengths are those of tn_pair_length. */
tn_status tn_buckets_open(tn_buckets *buckets, tn_shards *shards) TN_CHECKED;
void tn_buckets_release(tn_buckets *buckets);

size_t tn_buckets_length(const tn_buckets *buckets, uint64_t position);
uint64_t tn_buckets_longer_than(const tn_buckets *buckets, size_t length);

/* The index of the pair at a position, when each bucket is shuffled by `key`. */
uint64_t tn_buckets_pair(const tn_buckets *buckets, uint64_t key, uint64_t position);

typedef struct tn_budget {
    size_t tokens;  /* of a batch, on either side */
    size_t context; /* to which a pair is truncated; no more than `tokens` */
} tn_budget;

/* Returns the number of batches. Unless `starts` is NULL, it gets the position at which each
 * starts, and then the number of pairs. */
uint64_t tn_buckets_split(const tn_buckets *buckets, tn_budget budget, uint64_t *starts);

#endif
