/* The choices as the tokenizer encodes them, in a prefix tree of tokens. */
#ifndef GENERATE_CONSTRAINT_CHOICE_TREE_H
#define GENERATE_CONSTRAINT_CHOICE_TREE_H

#include "tokenizer/encoder.h"

typedef struct tn_choice_node {
    uint32_t id;                           /* the token that leads here */
    uint32_t parent, first_child, sibling; /* node 0 is the root, and as a child stands for none */
    uint32_t depth;
    bool is_choice; /* a choice ends here */
} tn_choice_node;

typedef struct tn_choice_tree {
    tn_choice_node *nodes;
    size_t count, capacity;
    size_t depth; /* the tokens of the longest choice */
} tn_choice_tree;

/* Each choice has a NUL after it, and is encoded as text that goes on from a prompt. The encoder is
 * the vocabulary's. Fails if a choice's tokens do not spell it. */
tn_status tn_choice_tree_create(const tn_vocab *vocab, tn_encoder *encoder, tn_span choices,
                                bool adds_space, tn_choice_tree **tree) TN_CHECKED;
void tn_choice_tree_free(tn_choice_tree *tree);
TN_OWNABLE(tn_choice_tree);

#endif
