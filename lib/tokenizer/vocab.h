/* A tokenizer: what each id stands for, and the rules that encode text.
 * It cannot be changed once made, so threads may share it. */
#ifndef TOKENIZER_VOCAB_H
#define TOKENIZER_VOCAB_H

#include "base/bytes.h"

#define TN_NO_TOKEN UINT32_MAX

enum {
    TN_VOCAB_LIMIT = 1 << 24,      /* tokens */
    TN_VOCAB_BLOB_LIMIT = 1 << 28, /* bytes */
    TN_SPELLING_LIMIT = 1024,      /* bytes in an added token */
};

typedef enum tn_special {
    TN_END_OF_TEXT,
    TN_TURN_START, /* ChatML's <|im_start|> */
    TN_TURN_END,   /* and <|im_end|> */
    TN_BEGIN_TEXT, /* BOS, which the original tokenizer adds to every text; tn_encode does not */
    TN_STOP,       /* the original's eos_token, where that is not the end of text */
    TN_SPECIAL_KINDS,
} tn_special;

/* Token flags. An added token is matched by its spelling, before pre-tokenization. */
enum {
    TN_TOKEN_ADDED = 1,
    TN_TOKEN_SPECIAL = 2, /* added, but found only when the caller asks */
    TN_TOKEN_LATE = 4,    /* added, and looked for after the others */
};

/* How a word becomes tokens. */
enum {
    TN_VOCAB_WHOLE_WORDS = 1, /* a word that is a token is not merged: "ignore_merges" */
    TN_VOCAB_CHARACTERS = 2,  /* one token a UTF-8 character; no steps and no merges */
};

/* A BPE merge. Its rank is its index in the list, and lower ranks are applied first. */
typedef struct tn_merge {
    uint32_t left, right, result;
} tn_merge;

/* Pre-tokenizer steps split text into words, each working on the segments of the one before. */
typedef enum tn_step_kind {
    TN_STEP_GPT2 = 'G',       /* GPT-2's pattern */
    TN_STEP_PATTERN = 'P',    /* each match is a segment, and so is what lies between two */
    TN_STEP_EACH_DIGIT = 'D', /* each numeral is a segment */
    TN_STEP_DIGIT_RUNS = 'R', /* each run of numerals is a segment */
} tn_step_kind;

typedef struct tn_step {
    tn_step_kind kind;
    const char *pattern; /* as tokenizer.json has it; empty for the other kinds */
} tn_step;

enum {
    TN_STEP_LIMIT = 8
};

typedef struct tn_rules {
    uint32_t flags;
    tn_step steps[TN_STEP_LIMIT];
    size_t step_count;
    const tn_merge *merges;
    size_t merge_count;
} tn_rules;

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

/* The id of that special token, or TN_NO_TOKEN. */
uint32_t tn_vocab_special(const tn_vocab *vocab, tn_special kind);

/* The distinct tokens that end a generation, the tokenizer's own choice first. Returns how many. */
enum {
    TN_STOP_TOKEN_LIMIT = 3
};
size_t tn_vocab_stop_tokens(const tn_vocab *vocab, uint32_t ids[TN_STOP_TOKEN_LIMIT]);

/* The rest is what other programs' formats need. */

const tn_rules *tn_vocab_rules(const tn_vocab *vocab);
unsigned tn_vocab_token_flags(const tn_vocab *vocab, uint32_t id);

/* The regular expression of a TN_STEP_GPT2 or a TN_STEP_PATTERN. */
const char *tn_step_pattern(tn_step step);

/* The original's Jinja source, or nothing. */
tn_span tn_vocab_chat_template(const tn_vocab *vocab);

#endif
