/* Cutting a model's flat layout into buckets, and deciding which process keeps what.
 *
 * A bucket's gradients are summed in one transfer. Its owner gets the sum, holds the optimizer's
 * state for it, updates it, and sends the new weights to the rest. With three processes:
 *
 *     embeddings       matrices                                  vectors
 *     [ 0 | 1 | 2 ]    [ 0 | 1 | 2 ] [ 0 | 1 | 2 ] ...           [ all ]
 *
 * Every process has a share of every bucket, so each transfer uses all their links. */
#ifndef TRAIN_PARTITION_H
#define TRAIN_PARTITION_H

#include "ranks/collectives.h"
#include "train/ranges.h"

typedef enum tn_partitioning {
    TN_PARTITION_NONE, /* every process keeps everything: ZeRO stage 0 */
    TN_PARTITION_SLICES,
    TN_PARTITION_WHOLE_MATRICES, /* for an optimizer that works on a block's matrix as one thing */
} tn_partitioning;

typedef struct tn_gradient_bucket {
    tn_range range;
    int owner;          /* a rank, TN_EVERY_RANK or TN_EQUAL_SHARES */
    size_t first, last; /* its parameters are among these, in the model's table */
} tn_gradient_bucket;

/* Starts as {0}. */
typedef struct tn_partition {
    tn_gradient_bucket *buckets; /* as the backward pass finishes them; the same in every process */
    size_t count;
    tn_ranges kept;    /* by this process */
    tn_ranges counted; /* by this process in a norm: over all of them, each number once */
} tn_partition;

tn_status tn_partition_make(tn_partition *deal, const tn_model *model, tn_rank place,
                            tn_partitioning dealing) TN_CHECKED;
void tn_partition_release(tn_partition *deal);

/* The part of a bucket that a process keeps, which may be empty. */
tn_range tn_owned_range(const tn_gradient_bucket *bucket, tn_rank place);

#endif
