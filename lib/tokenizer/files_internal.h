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

/* The id of a spelling, which a NUL follows, in a tokenizer.json that is sound; or TN_NO_TOKEN. */
uint32_t tokenizer_id_of(const tn_json *root, tn_span spelling);

/* An added token's options, in the order that they are written. */
typedef struct token_option {
    const char *key;
    unsigned flag;
} token_option;

enum {
    TOKEN_OPTION_COUNT = 5
};
extern const token_option token_options[TOKEN_OPTION_COUNT];

/* The files beside a tokenizer.json. Any may be NULL. */
typedef struct folder_configs {
    tn_json *tokenizer, *special_tokens, *added_tokens, *model, *generation;
} folder_configs;

void folder_configs_release(folder_configs *configs);

/* Before tokenizer_build: lists the tokens that they have among the tokenizer.json's added ones. */
tn_status tokenizer_add_configured(tn_json *root, const folder_configs *configs) TN_CHECKED;

/* After it: gives the builder the tokens that they name. */
tn_status tokenizer_read_names(const tn_json *root, const folder_configs *configs,
                               tn_vocab_builder *builder) TN_CHECKED;

#endif
