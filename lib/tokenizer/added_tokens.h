/* Added tokens, which are found by their spellings before text is split into words. */
#ifndef TOKENIZER_ADDED_TOKENS_H
#define TOKENIZER_ADDED_TOKENS_H

#include "tokenizer/encoder.h"

typedef struct added_token {
    tn_span spelling; /* normalized, if the token is late */
    uint32_t id;
} added_token;

/* Fills in the vocabulary's list of them. */
tn_status index_added_tokens(tn_vocab *vocab) TN_CHECKED;

/* The longest one spelled at text[at] whose TN_TOKEN_LATE flag is `late`, or NULL. */
const added_token *added_token_at(const tn_vocab *vocab, tn_spelled_specials specials, tn_span text,
                                  size_t at, unsigned late);

/* For chat templates, which spell tokens as the vocabulary does, never normalized: the longest
 * added token that begins the text, an early one if there is any, or TN_NO_TOKEN. */
uint32_t tn_added_token_spelled(const tn_vocab *vocab, tn_span text, size_t *size);
tn_span tn_added_token_spelling(const tn_vocab *vocab, uint32_t id);

/* Whether text[start..end) has no letter, digit or underscore beside it: "single_word". */
bool stands_alone(tn_span text, size_t start, size_t end);

/* Where the white space that ends at text[at] begins, and where that which begins there ends. */
size_t start_of_spaces(tn_span text, size_t at);
size_t end_of_spaces(tn_span text, size_t at);

#endif
