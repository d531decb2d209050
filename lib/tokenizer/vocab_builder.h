/* The vocabulary builder: add tokens, merges and pre-tokenizer steps, then finish it. */
#ifndef TOKENIZER_VOCAB_BUILDER_H
#define TOKENIZER_VOCAB_BUILDER_H

#include "base/ids.h"
#include "tokenizer/vocab.h"

/* An id that is none when it is zeroed. */
typedef struct tn_optional_token {
    bool is_set;
    uint32_t id;
} tn_optional_token;

static inline tn_optional_token tn_some_token(uint32_t id)
{
    return (tn_optional_token){id != TN_NO_TOKEN, id};
}

/* Starts as {0}. Tokens take their ids in the order that they are added. */
typedef struct tn_vocab_builder {
    uint32_t flags;
    size_t token_count;
    tn_buffer ends, token_flags, pieces, merges, steps;
    tn_buffer chat_template;
    /* The end of text and ChatML's markers are found by their usual spellings. */
    tn_optional_token begin_text, names[TN_TOKEN_NAMES];
    tn_ids stops;
    uint64_t max_length;
} tn_vocab_builder;

tn_status tn_vocab_builder_add_token(tn_vocab_builder *builder, tn_span piece,
                                     unsigned flags) TN_CHECKED;
tn_status tn_vocab_builder_add_merge(tn_vocab_builder *builder, tn_merge merge) TN_CHECKED;
tn_status tn_vocab_builder_add_step(tn_vocab_builder *builder, tn_step step) TN_CHECKED;

/* The 256 bytes, in order. */
tn_status tn_vocab_builder_add_bytes(tn_vocab_builder *builder) TN_CHECKED;

/* <|endoftext|>, <|im_start|> and <|im_end|>. */
enum {
    TN_USUAL_SPECIALS = 3
};
tn_status tn_vocab_builder_add_specials(tn_vocab_builder *builder) TN_CHECKED;

/* Valid until the next token is added. */
tn_span tn_vocab_builder_piece(const tn_vocab_builder *builder, uint32_t id);

/* The special token with that spelling, and the end of text; or TN_NO_TOKEN. */
uint32_t tn_vocab_builder_special(const tn_vocab_builder *builder, const char *spelling);
uint32_t tn_vocab_builder_end_of_text(const tn_vocab_builder *builder);

tn_status tn_vocab_builder_finish(tn_vocab_builder *builder, tn_vocab **vocab) TN_CHECKED;
void tn_vocab_builder_release(tn_vocab_builder *builder);

/* The tokenizer of a model that is fine-tuned on data which its own covers: its own, but if the
 * data has another chat template, with that, and the eos_token that ends a reply there. */
tn_status tn_vocab_after_training(const tn_vocab *model, const tn_vocab *data,
                                  tn_vocab **result) TN_CHECKED;

#endif
