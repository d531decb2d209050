/* What tok was asked to do, and its three modes. */
#ifndef TOK_TOK_H
#define TOK_TOK_H

#include "base/error.h"

#include <stdbool.h>
#include <tensor/tokenizer.h>

TN_OWNABLE(tn_tokenizer);

typedef struct settings {
    tn_tokenizer *tokenizer; /* not open yet; it holds the other options */
    const char *vocab, *separator;
    bool decode, ids;
    const char *const *operands; /* at least one */
    size_t operand_count;
} settings;

tn_status encode_text(const settings *chosen) TN_CHECKED;
tn_status train_vocab(const settings *chosen) TN_CHECKED;
tn_status decode_tokens(const settings *chosen) TN_CHECKED;

#endif
