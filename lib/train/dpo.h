/* Direct preference optimization (DPO): its loss, on batches of preference pairs. */
#ifndef TRAIN_DPO_H
#define TRAIN_DPO_H

#include "model/runner.h"
#include "ranks/ranks.h"
#include "train/loader.h"
#include "train/log.h"
#include "train/recipe.h"

#include <float.h>

#define TN_DPO_REFERENCES "dpo.references" /* their name in last.safetensors */
/* Stands for the ratio of a tie: a pair whose two sides are the same within the context. */
#define TN_DPO_TIE FLT_MAX

/* Pairs have one index: first the training pairs, and then those that a validation reads,
 * dataset by dataset. */
typedef struct tn_dpo {
    const tn_data *data;
    tn_runner *runner;
    double beta;
    uint64_t train_count, count;
    uint64_t val_starts[TN_DATASET_LIMIT + 2]; /* of each dataset, and then `count` */
    /* [count] log p(chosen) - log p(rejected) under the reference model; NaN until it is scored. */
    float *references;

    tn_loader sides[2];
    /* The pairs in the runner's batch. Those past held_count are empty. */
    tn_preference *held;
    uint64_t *held_indices;
    size_t held_count;
    float *losses;         /* of each target in a batch that is scored */
    tn_dpo_args on_device; /* for the runner: a copy of `held`, and the step's sums */
} tn_dpo;

/* The arguments must outlive it. The runner needs room for a pair at least. */
tn_status tn_dpo_create(const tn_recipe *recipe, const tn_data *data, tn_runner *runner,
                        tn_dpo **dpo) TN_CHECKED;
void tn_dpo_free(tn_dpo *dpo);
TN_OWNABLE(tn_dpo);

/* A training step begins once. For each micro-batch: clear the runner's batch, add pairs, upload
 * them, and take the gradients. `number` is the pair's place in the step's batch. A pair is not
 * added if others have left no room for it. */
tn_status tn_dpo_begin(tn_dpo *dpo) TN_CHECKED;
void tn_dpo_clear(tn_dpo *dpo);
tn_status tn_dpo_add(tn_dpo *dpo, uint64_t index, uint32_t number, bool *is_added) TN_CHECKED;
tn_status tn_dpo_upload(const tn_dpo *dpo) TN_CHECKED;

/* Fills in the row's loss, margin and accuracy, over the step's `pairs` in all processes. */
tn_status tn_dpo_end(const tn_dpo *dpo, tn_ranks *ranks, size_t pairs, tn_log_row *row) TN_CHECKED;

/* Scores this process's share of some pairs, as the model now stands: ratios[i] becomes
 * log p(chosen) - log p(rejected) for indices[i], or TN_DPO_TIE. The others' are left alone.
 * After each batch, `goes_on` is told how many of the pairs are done, and may cut this short. */
typedef struct tn_dpo_scoring {
    const uint64_t *indices;
    double *ratios;
    size_t count;
    bool (*goes_on)(void *state, size_t done);
    void *state;
    bool was_stopped;
} tn_dpo_scoring;
tn_status tn_dpo_score(tn_dpo *dpo, tn_world world, tn_dpo_scoring *scoring) TN_CHECKED;

/* Fills in the row's validation from one dataset, unless the `goes_on` of `scoring` stops any
 * process. A model that is still the reference need not be run. */
tn_status tn_dpo_validate(tn_dpo *dpo, tn_ranks *ranks, size_t dataset, tn_dpo_scoring scoring,
                          bool is_reference, tn_log_row *row) TN_CHECKED;

#endif
