/* What the readers and the writer of tokenizer files share. */
#ifndef TOKENIZER_FILES_INTERNAL_H
#define TOKENIZER_FILES_INTERNAL_H

#include "base/json.h"
#include "tokenizer/vocab_builder.h"

/* Appends the bytes that a byte-level spelling stands for. */
tn_status tokenizer_unspell(tn_span spelling, tn_buffer *piece) TN_CHECKED;

/* Fills a builder from the contents of a tokenizer.json. */
tn_status tokenizer_build(const tn_json *root, tn_vocab_builder *builder) TN_CHECKED;

/* Reads only its tokens and merges. The builder's flags must be set. */
tn_status tokenizer_build_tokens(const tn_json *root, tn_vocab_builder *builder) TN_CHECKED;

#endif
