/* What the processes of a job send each other: gradients, weights and the optimizer's state.
 *
 *     backward under tn_exchange_watcher, tn_exchange_sum, update, tn_exchange_weights
 *
 * All make the same calls in the same order. Without a launcher these send nothing. */
#ifndef TRAIN_EXCHANGE_H
#define TRAIN_EXCHANGE_H

#include "graph/tape.h"
#include "ranks/ranks.h"
#include "train/partition.h"
#include "train/recipe.h"

/* Starts as {0}. The ranks and the model must outlive it. */
typedef struct tn_exchange {
    tn_ranks *ranks;
    tn_model *model;
    tn_partition deal;
    bool is_sharded; /* the optimizer's state is dealt out */
    bool has_stale_masters;
    size_t sent; /* buckets of this step's gradient */
} tn_exchange;

/* Only deals the buckets: the model need not have been placed. */
tn_status tn_exchange_open(tn_exchange *exchange, tn_ranks *ranks, tn_model *model,
                           const tn_recipe *recipe) TN_CHECKED;
void tn_exchange_release(tn_exchange *exchange);

/* For a step's last backward pass. It sends each bucket as soon as that is final. */
tn_watcher tn_exchange_watcher(tn_exchange *exchange);

/* Sends the other buckets, and waits. The kept gradients are then sums over all. */
tn_status tn_exchange_sum(tn_exchange *exchange) TN_CHECKED;

/* Gives all the updated weights that operations read. If those are bf16, the fp32 masters stay
 * with their owners until tn_exchange_masters. */
tn_status tn_exchange_weights(tn_exchange *exchange) TN_CHECKED;
tn_status tn_exchange_masters(tn_exchange *exchange) TN_CHECKED;

/* Between steps the model's gradients are free, and a state passes through there on its way to and
 * from a file. `packed` is this process's part of it. Only for one that is_sharded. */
tn_status tn_exchange_gather_state(tn_exchange *exchange, const float *packed) TN_CHECKED;
tn_status tn_exchange_keep_state(tn_exchange *exchange, float *packed) TN_CHECKED;

#endif
