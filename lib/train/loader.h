/* The data loader: training examples in shuffled order.
 *
 * A run reads one endless list: epoch after epoch, each holding every example once. Example number
 * n of that list is a function of the seed and n, so the step is the loader's only state. */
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
    bool was_truncated; /* a conversation or a pair that did not fit the context */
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

/* The example numbers of a step, from 0: `size` of them, or if bucketed, as many as fit. */
tn_example_range tn_loader_batch(const tn_loader *loader, uint64_t step, size_t size);

/* Which of the data's examples has that number. */
uint64_t tn_loader_index(const tn_loader *loader, uint64_t number);

/* Of a preference, this is the chosen side. */
tn_status tn_loader_read(tn_loader *loader, uint64_t number, tn_loaded *loaded) TN_CHECKED;

/* By its place in the training data, or in the validation data. */
tn_status tn_loader_read_conversation(tn_loader *loader, bool is_held_out, uint64_t index,
                                      tn_loaded *loaded) TN_CHECKED;

/* How many conversations the context truncates, and leaves with no target. */
typedef struct tn_truncation_count {
    uint64_t conversations, truncated, without_targets;
} tn_truncation_count;

void tn_count_truncation(tn_truncation_count *count, const tn_loaded *loaded);

/* Counts among the first TN_SURVEY_LIMIT conversations. */
tn_status tn_loader_survey(tn_loader *loader, tn_truncation_count *count) TN_CHECKED;

/* Fails if the data is conversations, and none has a target within the context. */
tn_status tn_loader_expect_targets(tn_loader *loader) TN_CHECKED;

#endif
