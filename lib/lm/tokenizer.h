/* The inside of the public tokenizer handle. */
#ifndef LM_TOKENIZER_H
#define LM_TOKENIZER_H

#include "base/handle.h"
#include "tokenizer/encoder.h"

#include <tensor/tokenizer.h>

typedef enum tn_unknown_policy {
    TN_UNKNOWN_SKIP,
    TN_UNKNOWN_ERROR,
} tn_unknown_policy;

struct tn_tokenizer {
    tn_handle handle;

    bool special;
    tn_unknown_policy unknown;

    bool belongs_to_model; /* which opens it, and frees it */
    const tn_vocab *vocab;
    tn_vocab *own_vocab;
    size_t size, special_ids[TN_SPECIAL_JOBS], skipped_bytes; /* properties */

    tn_encoder *encoders[2][2]; /* by `special` and `unknown`, each made when first needed */
    tn_ids ids;                 /* the results of the latest calls */
    tn_buffer text;
};
TN_OWNABLE(tn_tokenizer);

/* Opens it on a vocabulary that outlives it. */
void tn_tokenizer_attach(tn_tokenizer *tokenizer, const tn_vocab *vocab);

/* The vocabulary that tn_tokenizer_open would use. */
tn_status tn_vocab_load(const char *path, tn_vocab **vocab) TN_CHECKED;

#endif
