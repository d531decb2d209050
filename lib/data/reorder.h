/* Shuffling examples and dropping duplicates, in memory that grows with neither their number nor
 * their length. An example is a document, or the two of a preference. */
#ifndef DATA_REORDER_H
#define DATA_REORDER_H

#include "data/shard_folder.h"
#include "data/shards.h"

typedef struct tn_reorder_counts {
    uint64_t examples, duplicates; /* read, and of those dropped */
} tn_reorder_counts;

/* All may be left 0. */
typedef struct tn_reorder_options {
    bool shuffle;
    bool dedup; /* keep only the first of the examples that have the same ids and roles */
    uint64_t seed;
    tn_reorder_counts *counts; /* filled in at the end */
    size_t sorted_in_memory;   /* examples; above 16 */
} tn_reorder_options;

static inline bool tn_reorders(const tn_reorder_options *options)
{
    return options->shuffle || options->dedup;
}

typedef struct reorderer reorderer;

/* Its scratch files are on the folder's disk, or if that is NULL, in TMPDIR. */
tn_status reorderer_create(const tn_reorder_options *options, tn_content content,
                           const shard_folder *folder, const tn_shard_progress *progress,
                           reorderer **result) TN_CHECKED;
void reorderer_free(reorderer *work);
TN_OWNABLE(reorderer);

/* Takes the documents. */
tn_run_sink reorderer_sink(reorderer *work);
/* Passes them on; once only. */
tn_status reorderer_drain(reorderer *work, tn_run_sink sink) TN_CHECKED;

/* tn_shards_copy, reordered. What is in the training split is a duplicate in the validation split,
 * even if only that is copied. */
tn_status tn_shards_copy_reordered(tn_shards *shards, const tn_split *split,
                                   const tn_reorder_options *options, tn_stream_writer *stream,
                                   const tn_shard_progress *progress) TN_CHECKED;

#endif
