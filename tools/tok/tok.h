/* What tok was asked to do, and its three ways of working. */
#ifndef TOK_TOK_H
#define TOK_TOK_H

#include "base/error.h"

#include <stdbool.h>

typedef enum split_choice {
    SPLIT_FILE,
    SPLIT_LINE,
    SPLIT_BLANK,
} split_choice;

typedef enum unknown_choice {
    UNKNOWN_SKIP,
    UNKNOWN_ERROR,
} unknown_choice;

typedef struct settings {
    const char *vocab, *separator, *field;
    split_choice split;
    unknown_choice unknown;
    bool decode, ids, special, raw, chat, pairs;
    bool train_characters;
    size_t train_size, threads;
    char **operands; /* at least one */
    size_t operand_count;
} settings;

tn_status encode_text(const settings *chosen) TN_CHECKED;
tn_status decode_tokens(const settings *chosen) TN_CHECKED;
tn_status train_vocab(const settings *chosen) TN_CHECKED;

#endif
