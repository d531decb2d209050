/* The data loader: training examples in shuffled order.
 *
 * A run reads one endless list: epoch after epoch, each holding every example once. Example number
 * n of that list is a function of the seed and n, so the step is the loader's only state.
 *
 * Each dataset of a mixture has such a list, with its own epochs, and mixture.h interleaves them:
 * example by example, or if pairs are bucketed, batch by batch. */
#ifndef TRAIN_LOADER_H
#define TRAIN_LOADER_H

#include "data/pair.h"
#include "train/data.h"

/* One dataset's list. */
typedef struct tn_epochs {
    uint64_t key;
    uint64_t start, size;   /* of its examples, among those of all datasets */
    uint64_t *batch_starts; /* [batch_count + 1] if pairs are bucketed; else NULL */
    uint64_t batch_count;
} tn_epochs;

/* Starts as {0}. The data must outlive it. */
typedef struct tn_loader {
    const tn_data *data;
    size_t context;
    tn_epochs lists[TN_DATASET_LIMIT];
    tn_mixture mixture;
    uint64_t epoch_size; /* the examples of all datasets */
    bool is_bucketed;
    uint32_t *ids;    /* [context + 1] */
    uint8_t *roles;   /* [context + 1] */
    int32_t *targets; /* [context] */
    tn_pair pair;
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

/* Which example has that number. Their indices run through one dataset after another. */
uint64_t tn_loader_index(const tn_loader *loader, uint64_t number);
size_t tn_loader_dataset(const tn_loader *loader, uint64_t index);

/* Sets is_read[index] for the numbers from `first` up to `end`, which is UINT64_MAX for no end.
 * Not for bucketed pairs. */
void tn_loader_mark_read(const tn_loader *loader, uint64_t first, uint64_t end, bool *is_read);

/* How often `steps` steps of that size go through a dataset. */
double tn_loader_epochs(const tn_loader *loader, size_t dataset, uint64_t steps, size_t size);

/* Of a preference, this is the chosen side. */
tn_status tn_loader_read(tn_loader *loader, uint64_t number, tn_loaded *loaded) TN_CHECKED;

tn_status tn_loader_read_conversation(tn_loader *loader, const tn_dataset *dataset, tn_split split,
                                      uint64_t index, tn_loaded *loaded) TN_CHECKED;

/* How many conversations the context truncates, and leaves with no target. */
typedef struct tn_truncation_count {
    uint64_t conversations, truncated, without_targets;
} tn_truncation_count;

void tn_count_truncation(tn_truncation_count *count, const tn_loaded *loaded);

/* Counts among the first TN_SURVEY_LIMIT conversations of each dataset. */
tn_status tn_loader_survey(tn_loader *loader, tn_truncation_count *count) TN_CHECKED;

/* Fails if a dataset is conversations, and none has a target within the context. */
tn_status tn_loader_expect_targets(tn_loader *loader) TN_CHECKED;

#endif
