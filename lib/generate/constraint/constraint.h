/* Constrained decoding; see lmpipe-constraints(7).
 *
 * A constraint is compiled to a grammar (compile.h), which a lazy DFA matches (matcher.h). The
 * tokens that can follow a state are found once (token_trie.h), and kept as a token mask. Requests
 * share a constraint, with its DFA and its masks, and each follows it with a guide of its own. */
#ifndef GENERATE_CONSTRAINT_CONSTRAINT_H
#define GENERATE_CONSTRAINT_CONSTRAINT_H

#include "generate/constraint/choice_tree.h"
#include "generate/constraint/token_trie.h"

typedef enum tn_constraint_kind {
    TN_CONSTRAINT_CHOICE,
    TN_CONSTRAINT_REGEX,
    TN_CONSTRAINT_SCHEMA,
    TN_CONSTRAINT_KINDS,
} tn_constraint_kind;

typedef struct tn_constraint {
    size_t owners;
    tn_constraint_kind kind;
    tn_buffer source; /* a pattern, a schema, or choices with a NUL after each */
    tn_grammar grammar;
    tn_matcher matcher;
    tn_token_trie *trie; /* NULL until a guide is made */

    /* The cache of token masks. When it and the DFA outgrow the budget, both start afresh. */
    uint64_t *masks;
    size_t mask_count, mask_capacity; /* the second in words */
    tn_ids mask_numbers;              /* by state: 1 + its mask's number, or 0 */
    size_t cache_budget;              /* bytes */
    uint64_t epoch;                   /* counts fresh starts, each of which renumbers the states */
    bool is_stale;

    tn_choice_tree *trees[2]; /* without and with a space first; made when first searched */
} tn_constraint;

/* Fails if the source is wrong or unsupported, or if nothing can satisfy it. */
tn_status tn_constraint_create(tn_constraint_kind kind, tn_span source,
                               tn_constraint **constraint) TN_CHECKED;
void tn_constraint_free(tn_constraint *constraint); /* gives up one owner's share */
TN_OWNABLE(tn_constraint);

/* One output's progress through a constraint. */
typedef struct tn_guide {
    tn_constraint *constraint;
    uint32_t ends[TN_STOP_TOKEN_LIMIT + 1]; /* the tokens that end the output */
    size_t end_count;
    bool drops_space; /* a space that begins the next token is no part of the text */
    tn_buffer text;
    uint32_t state; /* after the text, as of `epoch` */
    uint64_t epoch;
    uint64_t *allowed; /* a token mask */
    bool is_final;     /* the text is a match, and nothing can follow */
} tn_guide;

/* `turn_end` is one more token that ends the output, or TN_NO_TOKEN. A constraint's guides must all
 * have one trie, of this vocabulary, which outlives them. They cannot be used on several threads.
 */
tn_status tn_guide_create(tn_constraint *constraint, tn_token_trie *trie, const tn_vocab *vocab,
                          uint32_t turn_end, tn_guide **guide) TN_CHECKED;
void tn_guide_free(tn_guide *guide);
TN_OWNABLE(tn_guide);

/* Fills in `allowed`. Fails if no token can go on, as when the vocabulary lacks a character. */
tn_status tn_guide_find_allowed(tn_guide *guide) TN_CHECKED;

/* The bytes of an allowed token, less a space that was dropped. */
tn_status tn_guide_add(tn_guide *guide, tn_span piece) TN_CHECKED;

#endif
