/* The tokens that spell text, in the order of their bytes. That is a trie in preorder, so matching
 * all of them against a constraint feeds each shared prefix once. */
#ifndef GENERATE_CONSTRAINT_TOKEN_TRIE_H
#define GENERATE_CONSTRAINT_TOKEN_TRIE_H

#include "generate/constraint/matcher.h"
#include "tokenizer/vocab.h"

typedef struct tn_token_trie {
    struct tn_trie_token {
        tn_span piece;
        uint32_t id;
        uint32_t shared; /* leading bytes that the token before it has too */
    } * tokens;
    size_t count;
    size_t mask_words; /* of a token mask, which has a bit for each id of the vocabulary */
    tn_byte_set bytes; /* those that occur in any token */
    uint32_t *path;    /* working memory: the matcher's state at each depth */
} tn_token_trie;

/* Special tokens, the unknown token and those that end a text are left out. The vocabulary must
 * outlive it. */
tn_status tn_token_trie_create(const tn_vocab *vocab, tn_token_trie **trie) TN_CHECKED;
void tn_token_trie_free(tn_token_trie *trie);
TN_OWNABLE(tn_token_trie);

/* Sets the bit of each token that can follow `state`, if need be without its leading space. */
tn_status tn_token_trie_match(tn_token_trie *trie, tn_matcher *matcher, uint32_t state,
                              bool drops_space, uint64_t *mask) TN_CHECKED;

#endif
