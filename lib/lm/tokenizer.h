/* The inside of the public tokenizer handle. */
#ifndef LM_TOKENIZER_H
#define LM_TOKENIZER_H

#include "base/handle.h"
#include "data/corpus.h"
#include "data/stream.h"
#include "tokenizer/bulk.h"

typedef enum tn_unknown_policy {
    TN_UNKNOWN_SKIP,
    TN_UNKNOWN_ERROR,
} tn_unknown_policy;

struct tn_tokenizer {
    tn_handle handle;

    bool special, raw;
    tn_unknown_policy unknown;
    size_t threads;    /* 0 for one per core */
    size_t train_size; /* 0 for characters */
    tn_tokenizer_observer *observer;
    void *observer_state;

    /* The layout of a corpus. At most one of these is not zero. */
    tn_layout split;
    const char *separator, *field, *column;
    bool chat, pairs, preferences;

    tn_record_syntax syntax;
    tn_bad_record_policy bad_records;
    const char *formats[TN_ASSISTANT + 1]; /* by speaker; NULL or empty for none */
    tn_chat_choice template;

    bool belongs_to_model; /* which opens it, and frees it */
    char *path;
    const tn_vocab *vocab;
    tn_vocab *own_vocab;
    size_t size, special_ids[TN_SPECIAL_KINDS];

    /* Of the latest call, for the properties. */
    tn_corpus corpus;
    tn_bulk_totals totals;
    tn_content content;
    tn_chat_format chat_format;
    const char *first_skipped;

    tn_encoder *encoders[2][2]; /* by `special` and `unknown`, each made when first needed */
    tn_ids ids;                 /* the results of the latest calls */
    tn_buffer text;
};
TN_OWNABLE(tn_tokenizer);

/* Fails if it is NULL, is open, or is a model's. */
tn_status tn_tokenizer_expect_openable(const tn_tokenizer *tokenizer) TN_CHECKED;

/* Opens it on a vocabulary that outlives it. */
void tn_tokenizer_attach(tn_tokenizer *tokenizer, const tn_vocab *vocab);

/* The vocabulary that tn_tokenizer_open would use. */
tn_status tn_vocab_load(const char *path, tn_vocab **vocab) TN_CHECKED;

#endif
