/* A ragged batch: sequences of tokens laid end to end, with no padding. It is put together on the
 * host and goes to the device in one copy. */
#ifndef GRAPH_BATCH_H
#define GRAPH_BATCH_H

#include "graph/device.h"

enum {
    TN_BATCH_ROW_LIMIT = 1 << 26,
    TN_NGRAM_LIMIT = 8,
};

/* One sequence. Its queries see each other and, through a KV cache, the `first_position` tokens
 * before them. Those must also lie just before `tokens` in memory, if the batch has n-grams. */
typedef struct tn_example {
    const uint32_t *tokens; /* [count] */
    const int32_t *targets; /* [count] what should follow each, or TN_NO_TARGET; or NULL for none */
    size_t count;
    uint32_t number;       /* its place in the optimizer step's whole batch, which keys dropout */
    bool wants_logits;     /* after its last token */
    size_t first_position; /* 0 without a cache */
    size_t cache_start;    /* with a cache: the row that holds its position 0 */

    /* For an encoder-decoder, what it translates: the tokens themselves, or with a cache the first
     * of the rows that tn_run_encoder filled, which any number of examples may share. */
    const uint32_t *source; /* [source_count] */
    size_t source_start, source_count;
} tn_example;

/* Hashed n-gram embeddings: each of a token's n-grams, from the bigram that ends with it up to the
 * `longest`, names a row of one table. */
typedef struct tn_ngrams {
    size_t longest; /* 0 for none */
    size_t rows;    /* of the table */
} tn_ngrams;

static inline size_t tn_ngrams_per_token(tn_ngrams ngrams)
{
    return ngrams.longest > 0 ? ngrams.longest - 1 : 0;
}

/* The host's copy and the device's have one layout. */
typedef struct tn_batch_arrays {
    uint64_t *dropout_key; /* [1] and the start of the block */
    float *loss_scale;     /* [1] */
    tn_sequence *sequences;
    tn_sequence *cross_sequences; /* the same queries, with their sources' rows for keys */
    int32_t *tokens, *targets, *positions;
    uint32_t *examples;
    int32_t *token_order, *position_order;     /* for training */
    int32_t *cache_rows;                       /* where each row's key and value are kept */
    int32_t *picked_rows, *picked_targets;     /* picked rows have a target or want logits */
    int32_t *ngrams[TN_NGRAM_LIMIT - 1];       /* rows of their table: for bigrams, trigrams, ... */
    int32_t *ngram_orders[TN_NGRAM_LIMIT - 1]; /* for training */
} tn_batch_arrays;

typedef struct tn_batch {
    tn_device *device;
    size_t row_capacity, sequence_capacity;
    bool uses_cache;
    tn_ngrams ngrams;
    size_t rows, sequence_count, picked_count, target_count, max_queries, max_keys;
    tn_batch_arrays host, on_device;
    int32_t *sort_space;
    struct tn_batch *sources; /* what an encoder reads; or NULL */
    size_t max_source;
    bool is_staged; /* see tn_runner_stage; clearing resets it */
} tn_batch;

/* The memory that a batch of this capacity takes on the device. */
size_t tn_batch_bytes(size_t rows, size_t sequences, tn_ngrams ngrams);

tn_status tn_batch_create(tn_device *device, size_t rows, size_t sequences, bool uses_cache,
                          tn_ngrams ngrams, tn_batch **batch) TN_CHECKED;
void tn_batch_free(tn_batch *batch);
TN_OWNABLE(tn_batch);

/* Makes it an encoder-decoder's batch, with as much room again for sources. Clearing, adding,
 * preparing and uploading then cover the sources too. */
tn_status tn_batch_allow_sources(tn_batch *batch) TN_CHECKED;

void tn_batch_clear(tn_batch *batch);
/* For one more sequence. Its source needs room in batch->sources as well. */
bool tn_batch_has_room(const tn_batch *batch, size_t count);
tn_status tn_batch_add(tn_batch *batch, const tn_example *example) TN_CHECKED;

/* Fills a decode batch up to `count` sequences, with ones whose token attends to nothing and is
 * stored in `cache_row`. */
tn_status tn_batch_pad_decoding(tn_batch *batch, size_t count, size_t cache_row) TN_CHECKED;

/* Rounds a finished batch up to one of a few shapes, with rows that have no target and so add
 * nothing to any gradient. The rows come to one of four sizes in each doubling, and the bounds on
 * sequences to one. If that would pick every row, none is moved, unless `keeps_picks`: then the
 * targets still come first, in their order. */
void tn_batch_pad_training(tn_batch *batch, bool keeps_picks);

/* Adds what only the backward pass reads. */
void tn_batch_prepare_training(tn_batch *batch, uint64_t dropout_key, float loss_scale);

tn_status tn_batch_upload(const tn_batch *batch) TN_CHECKED;

#endif
