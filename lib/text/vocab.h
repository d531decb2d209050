/* A tokenizer: what each id stands for, and the rules that cut text into ids.
 * It cannot be changed once made, so threads may share it. */
#ifndef TEXT_VOCAB_H
#define TEXT_VOCAB_H

#include "base/bytes.h"

#define TN_NO_TOKEN UINT32_MAX

enum {
    TN_VOCAB_LIMIT = 1 << 24,      /* tokens */
    TN_VOCAB_BLOB_LIMIT = 1 << 28, /* bytes */
};

typedef enum tn_special {
    TN_END_OF_TEXT,
    TN_TURN_START, /* ChatML's <|im_start|> */
    TN_TURN_END,   /* and <|im_end|> */
} tn_special;

typedef struct tn_vocab tn_vocab;

/* The default: ids 0 to 255 are the bytes, and 256 to 258 the special tokens in the order above. */
tn_status tn_vocab_of_bytes(tn_vocab **vocab) TN_CHECKED;

/* The binary form that streams, shards and checkpoints carry; see lmpipe-tokenizer(5).
 * Parsing checks it and keeps a copy. */
tn_status tn_vocab_parse(tn_span blob, tn_vocab **vocab) TN_CHECKED;
tn_span tn_vocab_blob(const tn_vocab *vocab);

void tn_vocab_free(tn_vocab *vocab);
TN_OWNABLE(tn_vocab);

size_t tn_vocab_size(const tn_vocab *vocab);

/* Whether the two give every text the same ids, and every id the same text. */
bool tn_vocab_equal(const tn_vocab *a, const tn_vocab *b);

/* The bytes that an id stands for; for a special token, its spelling. */
tn_span tn_vocab_piece(const tn_vocab *vocab, uint32_t id);
bool tn_vocab_is_special(const tn_vocab *vocab, uint32_t id);

/* The id that has this job, or TN_NO_TOKEN. */
uint32_t tn_vocab_special(const tn_vocab *vocab, tn_special job);

#endif
