/* ZeRO stage 1: splitting a model's flat layout into gradient buckets, and giving them owners.
 *
 * A bucket's gradients are summed in one transfer. Its owner gets the sum, holds the optimizer
 * state for it, updates it, and sends the new weights to the rest. With three processes:
 *
 *     embeddings       matrices                                  vectors
 *     [ 0 | 1 | 2 ]    [ 0 | 1 | 2 ] [ 0 | 1 | 2 ] ...           [ all ]
 *
 * Every process owns a slice of every bucket, so each transfer uses all their links. */
#ifndef TRAIN_PARTITION_H
#define TRAIN_PARTITION_H

#include "ranks/collectives.h"
#include "train/ranges.h"

typedef enum tn_partitioning {
    TN_PARTITION_NONE, /* every process owns everything: ZeRO stage 0 */
    TN_PARTITION_SLICES,
    TN_PARTITION_WHOLE_MATRICES, /* for Muon, which updates a matrix as a whole */
} tn_partitioning;

typedef struct tn_gradient_bucket {
    tn_range range;
    int owner;          /* a rank, TN_EVERY_RANK or TN_EQUAL_SHARES */
    size_t first, last; /* its parameters are among these, in the model's table */
} tn_gradient_bucket;

/* Starts as {0}. */
typedef struct tn_partition {
    tn_gradient_bucket *buckets; /* in backward order; the same in every process */
    size_t count;
    tn_ranges owned;   /* by this process */
    tn_ranges counted; /* by this process in a norm, so that each number counts once */
} tn_partition;

tn_status tn_partition_make(tn_partition *partition, const tn_model *model, tn_world world,
                            tn_partitioning method) TN_CHECKED;
void tn_partition_release(tn_partition *partition);

/* The slice of a bucket that this process owns, which may be empty. */
tn_range tn_owned_range(const tn_gradient_bucket *bucket, tn_world world);

#endif
