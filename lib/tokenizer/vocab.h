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

/* The tokens that transformers knows by name, and gives to chat templates. */
typedef enum tn_token_name {
    TN_BOS_TOKEN, /* may be named and yet not added to texts */
    TN_EOS_TOKEN,
    TN_PAD_TOKEN,
    TN_UNK_TOKEN,
    TN_TOKEN_NAMES,
} tn_token_name;

extern const char *const tn_token_keys[TN_TOKEN_NAMES]; /* "bos_token" and so on */

/* Token flags. An added token is matched by its spelling, before pre-tokenization. */
enum {
    TN_TOKEN_ADDED = 1,
    TN_TOKEN_SPECIAL = 2,      /* added, but found only when the caller asks */
    TN_TOKEN_LATE = 4,         /* added, and looked for after the others, in normalized text */
    TN_TOKEN_LSTRIP = 8,       /* added, and takes the white space before it */
    TN_TOKEN_RSTRIP = 16,      /* or after it */
    TN_TOKEN_SINGLE_WORD = 32, /* added, but not found inside a word */
    TN_TOKEN_SHARED = 64,      /* added, but also one of BPE's, and stored as those are */
    TN_TOKEN_UNKNOWN = 128,    /* stands for a character that has no token */
    TN_TOKEN_OPTIONS = TN_TOKEN_LSTRIP | TN_TOKEN_RSTRIP | TN_TOKEN_SINGLE_WORD,
};

/* How a word becomes tokens. */
enum {
    TN_VOCAB_WHOLE_WORDS = 1, /* a word that is a token is not merged: "ignore_merges" */
    TN_VOCAB_CHARACTERS = 2,  /* BPE starts from UTF-8 characters, not bytes, as SentencePiece's */
    TN_VOCAB_BYTE_FALLBACK = 4, /* a character with no token becomes <0xE4> and the like */
    TN_VOCAB_FUSE_UNKNOWN = 8,  /* a run of unknown characters is one token */
};

/* A BPE merge. Its rank is its index in the list, and lower ranks are applied first. */
typedef struct tn_merge {
    uint32_t left, right, result;
} tn_merge;

/* A normalizer, a pre-tokenizer or a decoder, by its letter in the binary form. */
typedef enum tn_step_kind {
    TN_STEP_FORM = 'U',    /* "NFC", "NFD", "NFKC" or "NFKD" */
    TN_STEP_REPLACE = 'X', /* a character, and the one that replaces it */
    TN_STEP_PREPEND = 'A', /* a character */

    /* These split text into words, each working on the segments of the one before. */
    TN_STEP_GPT2 = 'G',        /* GPT-2's pattern */
    TN_STEP_PATTERN = 'P',     /* each match is a segment, and so is what lies between two */
    TN_STEP_EACH_DIGIT = 'D',  /* each numeral is a segment */
    TN_STEP_DIGIT_RUNS = 'R',  /* each run of numerals is a segment */
    TN_STEP_SPLIT_AFTER = 'S', /* a character, which ends a segment */
    TN_STEP_METASPACE = 'M',   /* only ever the first; see tn_metaspace */

    TN_STEP_DECODE_REPLACE = 'x',
    TN_STEP_DECODE_METASPACE = 'm',
    TN_STEP_DECODE_BYTES = 'b', /* <0xE4> is that byte */
    TN_STEP_DECODE_STRIP = 's', /* a text loses its first space */
} tn_step_kind;

typedef struct tn_step {
    tn_step_kind kind;
    const char *pattern; /* a regular expression as tokenizer.json has it, or as said above */
} tn_step;

bool tn_step_is_sound(tn_step step);

typedef enum tn_prepend_scheme {
    TN_PREPEND_ALWAYS = 'a',
    TN_PREPEND_FIRST = 'f', /* not after an added token */
    TN_PREPEND_NEVER = 'n',
} tn_prepend_scheme;

/* Metaspace changes each space to the replacement, and puts one before text that lacks it. */
typedef struct tn_metaspace {
    tn_prepend_scheme scheme;
    bool splits; /* each replacement begins a segment */
    tn_span replacement;
} tn_metaspace;

static inline tn_metaspace tn_metaspace_of(tn_step step)
{
    return (tn_metaspace){(tn_prepend_scheme)step.pattern[0], step.pattern[1] == '1',
                          tn_span_of(step.pattern + 2)};
}

enum {
    TN_STEP_LIMIT = 8
};

typedef struct tn_rules {
    uint32_t flags;
    tn_step normalizers[TN_STEP_LIMIT], steps[TN_STEP_LIMIT], decoders[TN_STEP_LIMIT];
    size_t normalizer_count, step_count, decoder_count;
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

/* Whether a model with the first can read tokens made by the second, which may lack some added
 * tokens at the end: a tokenizer.json does, if only the files beside it name them. */
bool tn_vocab_covers(const tn_vocab *model, const tn_vocab *data);

/* The bytes that an id stands for; for a special token, its spelling. */
tn_span tn_vocab_piece(const tn_vocab *vocab, uint32_t id);
/* The same at the start of a text, where SentencePiece drops a space. It may be empty. */
tn_span tn_vocab_first_piece(const tn_vocab *vocab, uint32_t id);
bool tn_vocab_is_special(const tn_vocab *vocab, uint32_t id);

/* The id of that special token, or TN_NO_TOKEN. */
uint32_t tn_vocab_special(const tn_vocab *vocab, tn_special kind);

uint32_t tn_vocab_named(const tn_vocab *vocab, tn_token_name name);

/* The distinct tokens that end a generation, the tokenizer's own choice first. Returns how many. */
enum {
    TN_STOP_TOKEN_LIMIT = 19 /* three special tokens, and 16 that a model lists */
};
size_t tn_vocab_stop_tokens(const tn_vocab *vocab, uint32_t ids[TN_STOP_TOKEN_LIMIT]);

/* The rest is what other programs' formats need. */

const tn_rules *tn_vocab_rules(const tn_vocab *vocab);
unsigned tn_vocab_token_flags(const tn_vocab *vocab, uint32_t id);

/* The original's model_max_length, or 0 if that is the model's context or was not given. */
uint64_t tn_vocab_max_length(const tn_vocab *vocab);

/* The byte of a token spelled like <0xE4>, or -1. */
int tn_fallback_byte(tn_span spelling);

/* The regular expression of a TN_STEP_GPT2 or a TN_STEP_PATTERN. */
const char *tn_step_pattern(tn_step step);

/* The original's Jinja source, or nothing. */
tn_span tn_vocab_chat_template(const tn_vocab *vocab);

#endif
