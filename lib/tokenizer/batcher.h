/* Splitting documents of any size into chunks for threads, in bounded memory and in order. */
#ifndef TOKENIZER_BATCHER_H
#define TOKENIZER_BATCHER_H

#include "tokenizer/chunks.h"
#include "tokenizer/encoder.h"

enum {
    TN_TEXT_THREAD_LIMIT = 32, /* more would only wait for the one that reads */
    /* After this many bytes with no safe split point, a text is split anyway. */
    TN_UNSPLIT_LIMIT = 8 << 20,
};

/* A job is some consecutive chunks, each of which can be pre-tokenized alone. */
typedef struct text_job {
    const tn_text_chunk *chunks;
    size_t count;
    int thread; /* below the batcher's number of threads */
} text_job;

typedef struct job_handler {
    tn_status (*work)(void *context, text_job job);
    /* If present, called after `work` by the same thread, for one job at a time and in order. */
    tn_status (*deliver)(void *context, text_job job);
    void *context;
} job_handler;

typedef struct text_batcher text_batcher;

/* Split points depend on the text alone: not on how it arrives, nor on the threads. */
tn_status text_batcher_create(const tn_vocab *vocab, tn_spelled_specials specials, int threads,
                              job_handler handler, text_batcher **batcher) TN_CHECKED;
void text_batcher_free(text_batcher *batcher);
TN_OWNABLE(text_batcher);

tn_chunk_sink text_batcher_sink(text_batcher *batcher);

/* Handles every chunk that has ended. */
tn_status text_batcher_flush(text_batcher *batcher) TN_CHECKED;

/* How often TN_UNSPLIT_LIMIT was passed. */
uint64_t text_batcher_forced_splits(const text_batcher *batcher);

#endif
