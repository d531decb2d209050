/* What the reader and the writer of a GGUF file's tokenizer share.
 *
 * Of GGUF's kinds, "gpt2" is byte-level BPE: tokens, merges, and the name of a pre-tokenizer
 * that llama.cpp has built in. "llama" is SentencePiece: tokens and their scores. "gemma4",
 * which is only read, is SentencePiece with its merges listed.
 *
 * More keys are written where those would not read back as the same tokenizer, and llama.cpp
 * ignores them; lmpipe-tokenizer(5) lists them. */
#ifndef CHECKPOINT_GGUF_TOKENIZER_H
#define CHECKPOINT_GGUF_TOKENIZER_H

#include "checkpoint/gguf_read.h"

#define SPACE_MARK "\u2581" /* SentencePiece's, for a space */

typedef enum gguf_token_type {
    GGUF_TOKEN_NORMAL = 1,
    GGUF_TOKEN_UNKNOWN,
    GGUF_TOKEN_CONTROL,
    GGUF_TOKEN_USER_DEFINED,
    GGUF_TOKEN_UNUSED,
    GGUF_TOKEN_BYTE,
} gguf_token_type;

typedef struct gguf_pre_tokenizer {
    const char *name;
    tn_step steps[2]; /* a kind of 0 is none */
    uint32_t flags;
    bool has_nfc;  /* the original has, though llama.cpp leaves it out */
    bool adds_bos; /* unless the file says */
} gguf_pre_tokenizer;

/* Ends with a NULL name. The first row that fits a tokenizer is the one written. */
extern const gguf_pre_tokenizer gguf_pre_tokenizers[];

/* Under "tokenizer.ggml.", by tn_token_name. */
extern const char *const gguf_token_keys[TN_TOKEN_NAMES];

static inline bool has_space_mark(tn_span spelling)
{
    return memmem(spelling.data, spelling.size, SPACE_MARK, strlen(SPACE_MARK));
}

/* Whether there is a chat template, and it has neither BOS's name nor its spelling. */
static inline bool template_lacks_bos(tn_span template, tn_span bos)
{
    return template.size > 0 && !memmem(template.data, template.size, bos.data, bos.size) &&
           !memmem(template.data, template.size, "bos_token", strlen("bos_token"));
}

#endif
