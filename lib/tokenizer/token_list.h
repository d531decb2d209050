/* Tokens as other programs list them, by spelling, on their way into a vocabulary builder. */
#ifndef TOKENIZER_TOKEN_LIST_H
#define TOKENIZER_TOKEN_LIST_H

#include "tokenizer/vocab_builder.h"

typedef struct listed_token {
    tn_span spelling; /* borrowed; data is NULL for an id that nothing has */
    unsigned flags;
    bool is_in_model; /* BPE knows it, whether or not it is also an added token */
    bool is_in_merge;
} listed_token;

/* Starts as {0}. */
typedef struct token_list {
    listed_token *tokens;
    size_t capacity, count; /* the count is one more than the highest id */
    uint32_t *slots;        /* a hash table of the model's tokens */
    size_t mask;
    tn_buffer joined;
} token_list;

tn_status token_list_init(token_list *list, size_t capacity) TN_CHECKED;
void token_list_release(token_list *list);

/* The id is below the capacity. A token may be put again, with other flags. */
tn_status token_list_put(token_list *list, size_t id, listed_token token) TN_CHECKED;

/* Among the model's tokens; or TN_NO_TOKEN. */
uint32_t token_list_find(const token_list *list, tn_span spelling);

tn_status token_list_merge(token_list *list, tn_span left, tn_span right,
                           tn_vocab_builder *builder) TN_CHECKED;
/* Likewise for "left right". */
tn_status token_list_merge_line(token_list *list, tn_span line,
                                tn_vocab_builder *builder) TN_CHECKED;

/* All the merges that SentencePiece's scores imply. There is one score for each id, which is NaN
 * for a token that takes part in none. */
tn_status token_list_merge_by_scores(token_list *list, const float *scores,
                                     tn_vocab_builder *builder) TN_CHECKED;

/* Adds the tokens, after the merges. The builder's flags must be set. */
tn_status token_list_finish(const token_list *list, tn_vocab_builder *builder) TN_CHECKED;

#endif
