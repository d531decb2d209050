/* The training examples, in shuffled order.
 *
 * A run reads one endless list: epoch after epoch, each holding every example once. What stands at
 * a place in that list is a function of the seed, so the step is all the state there is. */
#ifndef TRAIN_LOADER_H
#define TRAIN_LOADER_H

#include "data/pair.h"
#include "train/data.h"

/* Starts as {0}. The data must outlive it. */
typedef struct tn_loader {
    const tn_data *data;
    size_t context;
    uint64_t key;
    uint64_t epoch_size;
    uint32_t *ids;    /* [context + 1] */
    uint8_t *roles;   /* [context + 1] */
    int32_t *targets; /* [context] */
    tn_pair pair;
    uint64_t *batch_starts; /* [batch_count + 1] if pairs are bucketed; else NULL */
    uint64_t batch_count;
} tn_loader;

typedef struct tn_loaded {
    tn_example example; /* valid until the next read; never empty */
    size_t target_count;
    bool was_cut; /* a conversation or a pair that did not fit the context */
} tn_loaded;

tn_status tn_loader_open(tn_loader *loader, const tn_data *data, size_t context,
                         uint64_t seed) TN_CHECKED;
void tn_loader_release(tn_loader *loader);

/* From now on the list holds pairs in order of length, and steps take its batches in shuffled
 * order: see buckets.h. */
tn_status tn_loader_bucket(tn_loader *loader, size_t batch_tokens) TN_CHECKED;

typedef struct tn_example_range {
    uint64_t first;
    size_t count;
} tn_example_range;

/* The places of a step's batch: `size`, or if bucketed, as many as fit. Steps are from 0. */
tn_example_range tn_loader_batch(const tn_loader *loader, uint64_t step, size_t size);

tn_status tn_loader_read(tn_loader *loader, uint64_t place, tn_loaded *loaded) TN_CHECKED;

/* What the context does to some conversations. */
typedef struct tn_cut_count {
    uint64_t conversations, cut, without_targets;
} tn_cut_count;

void tn_count_cuts(tn_cut_count *count, const tn_loaded *loaded);

/* Counts among the first TN_SURVEY_LIMIT conversations. */
tn_status tn_loader_survey(tn_loader *loader, tn_cut_count *count) TN_CHECKED;

#endif
