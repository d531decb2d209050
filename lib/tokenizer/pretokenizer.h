/* The pre-tokenizer: splitting text into added tokens and the words that BPE then merges. */
#ifndef TOKENIZER_PRETOKENIZER_H
#define TOKENIZER_PRETOKENIZER_H

#include "tokenizer/classes.h"
#include "tokenizer/encoder.h"
#include "tokenizer/normalizer.h"

/* Receives the words and added tokens of a text, in order. */
typedef struct word_sink {
    tn_status (*take_word)(void *context, tn_span word);
    tn_status (*take_token)(void *context, uint32_t id);
    void *context;
} word_sink;

/* One per thread. Starts as {0}. */
typedef struct pretokenizer {
    const tn_vocab *vocab;
    const tn_rules *rules;
    tn_spelled_specials specials;
    bool starts_added[256]; /* the first bytes of the added tokens that are looked for */
    bool has_added;
    classifier classes;
    text_pattern *patterns[TN_STEP_LIMIT];
    tn_text_start start; /* of the next text; the caller may set it */
    normalizer normalized;
    tn_buffer spaced; /* what Metaspace made */
} pretokenizer;

tn_status pretokenizer_init(pretokenizer *splitter, const tn_vocab *vocab,
                            tn_spelled_specials specials) TN_CHECKED;
void pretokenizer_release(pretokenizer *splitter);

tn_status pretokenize(pretokenizer *splitter, tn_span text, const word_sink *sink) TN_CHECKED;

#endif
