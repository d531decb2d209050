/* Encoding a corpus on several threads. The ids are those that tn_encode gives each whole text. */
#ifndef TOKENIZER_BULK_H
#define TOKENIZER_BULK_H

#include "tokenizer/batcher.h"

#include <tensor/tokenizer.h>

typedef struct tn_bulk_options {
    tn_spelled_specials specials;
    bool skip_unknown; /* see tn_encoder_skip_unknown */
    int threads;
    /* Called in order and one call at a time, but from any thread. */
    tn_token_writer *writer;
    void *state;
} tn_bulk_options;

typedef struct tn_bulk_totals {
    uint64_t skipped_bytes, forced_splits;
} tn_bulk_totals;

typedef struct tn_bulk tn_bulk;

tn_status tn_bulk_create(const tn_vocab *vocab, const tn_bulk_options *options,
                         tn_bulk **bulk) TN_CHECKED;
void tn_bulk_free(tn_bulk *bulk);
TN_OWNABLE(tn_bulk);

tn_chunk_sink tn_bulk_sink(tn_bulk *bulk);
tn_status tn_bulk_finish(tn_bulk *bulk, tn_bulk_totals *totals) TN_CHECKED;

#endif
