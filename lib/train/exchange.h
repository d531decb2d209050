/* Data-parallel communication: reducing gradients, and gathering weights and optimizer state.
 *
 *     backward under tn_exchange_watcher, tn_exchange_sum, update, tn_exchange_weights
 *
 * All make the same calls in the same order. Without a launcher these send nothing. */
#ifndef TRAIN_EXCHANGE_H
#define TRAIN_EXCHANGE_H

#include "checkpoint/checkpoint.h"
#include "graph/tape.h"
#include "ranks/ranks.h"
#include "train/partition.h"
#include "train/recipe.h"

/* Starts as {0}. The ranks and the model must outlive it. */
typedef struct tn_exchange {
    tn_ranks *ranks;
    tn_model *model;
    tn_partition partition;
    bool is_sharded; /* the optimizer state is partitioned: ZeRO stage 1 */
    bool has_stale_masters;
    size_t sent; /* buckets of this step's gradient */
} tn_exchange;

/* Only makes the partition: the model need not have been placed. */
tn_status tn_exchange_open(tn_exchange *exchange, tn_ranks *ranks, tn_model *model,
                           const tn_recipe *recipe) TN_CHECKED;
void tn_exchange_release(tn_exchange *exchange);

/* For a step's last backward pass. It sends each bucket as soon as that is final. */
tn_watcher tn_exchange_watcher(tn_exchange *exchange);

/* Sends the other buckets, and waits. The owned gradients are then sums over all. */
tn_status tn_exchange_sum(tn_exchange *exchange) TN_CHECKED;

/* All-gathers the updated weights that operations read. If those are bf16, the fp32 master weights
 * stay with their owners until tn_exchange_masters. */
tn_status tn_exchange_weights(tn_exchange *exchange) TN_CHECKED;
tn_status tn_exchange_masters(tn_exchange *exchange) TN_CHECKED;

/* Between steps the gradient buffer is unused, so a whole optimizer moment passes through it to or
 * from a file. `packed` is what this process owns of it. Only if is_sharded. */
tn_status tn_exchange_gather_state(tn_exchange *exchange, const tn_state *packed) TN_CHECKED;
tn_status tn_exchange_take_owned_state(tn_exchange *exchange, const tn_state *packed) TN_CHECKED;

#endif
