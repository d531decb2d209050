/* The vocabulary builder: add tokens, merges and pre-tokenizer steps, then finish it. */
#ifndef TOKENIZER_VOCAB_BUILDER_H
#define TOKENIZER_VOCAB_BUILDER_H

#include "tokenizer/vocab.h"

/* Starts as {0}. Tokens take their ids in the order that they are added. */
typedef struct tn_vocab_builder {
    uint32_t flags;
    size_t token_count;
    tn_buffer ends, token_flags, pieces, merges, steps;
    tn_buffer chat_template;
    /* Spellings of special tokens, or empty. TN_BEGIN_TEXT and TN_STOP are known only from these;
     * the others are found by their usual spellings. */
    tn_buffer begin_text, stop;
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

tn_status tn_vocab_builder_finish(tn_vocab_builder *builder, tn_vocab **vocab) TN_CHECKED;
void tn_vocab_builder_release(tn_vocab_builder *builder);

#endif
