/* External merge sort of the entries that stand for documents, in fixed memory. */
#ifndef DATA_SORTER_H
#define DATA_SORTER_H

#include "data/scratch_file.h"
#include "data/shards.h"

enum {
    SORTER_FAN_IN = 16 /* sorted runs merged at once */
};

/* In order of key, and then of number. */
typedef struct sorter_entry {
    uint64_t key[2];
    uint64_t number;
    uint64_t first, count; /* for the caller */
} sorter_entry;

/* Starts as {capacity, {folder}}. The capacity is above SORTER_FAN_IN. */
typedef struct sorter {
    size_t capacity; /* entries held in memory */
    scratch_file runs;
    sorter_entry *held;
    size_t count;
} sorter;

typedef tn_status sorter_visitor(void *state, const sorter_entry *entry);

tn_status sorter_add(sorter *entries, const sorter_entry *entry) TN_CHECKED;
/* Visits every entry, in order; once only. `pulse` is called now and then, and may stop it. */
tn_status sorter_drain(sorter *entries, sorter_visitor *visit, void *state,
                       const tn_shard_progress *pulse) TN_CHECKED;
void sorter_release(sorter *entries);

#endif
