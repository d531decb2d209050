/* Matching bytes against a grammar, by a DFA that is built as it is used.
 *
 * A state is the set of stacks with which a pushdown automaton could go on. Rules that match no
 * text are left out, so every state but TN_DEAD leads to a match: there are no dead ends. */
#ifndef GENERATE_CONSTRAINT_MATCHER_H
#define GENERATE_CONSTRAINT_MATCHER_H

#include "base/ids.h"
#include "generate/constraint/grammar.h"

enum {
    TN_DEAD,
    TN_START,
};
#define TN_NOT_BUILT UINT32_MAX

/* Numbers each distinct list of words. */
typedef struct tn_interner {
    tn_ids words, ends;
    uint32_t *table; /* 1 + a list's number, or 0 */
    size_t table_size;
} tn_interner;

/* Starts as {0}. */
typedef struct tn_matcher {
    const tn_grammar *grammar;
    bool *is_productive;  /* by rule: whether it matches some text */
    uint8_t classes[256]; /* bytes that no rule tells apart share a class */
    size_t class_count;
    tn_interner stacks, states;
    tn_ids transitions; /* [states, class_count] */
    size_t work;        /* stacks visited since the caller last cleared it, which has a limit */

    tn_ids pending, reached, visits; /* for building a state */
    uint32_t visit;
} tn_matcher;

/* Only texts made of `usable` bytes match. Fails if there are none. The grammar must outlive it. */
tn_status tn_matcher_init(tn_matcher *matcher, const tn_grammar *grammar,
                          const tn_byte_set *usable) TN_CHECKED;
void tn_matcher_release(tn_matcher *matcher);

/* Forgets every state but the first two. */
tn_status tn_matcher_reset(tn_matcher *matcher) TN_CHECKED;
size_t tn_matcher_bytes(const tn_matcher *matcher);

tn_status tn_matcher_build(tn_matcher *matcher, uint32_t state, uint8_t byte) TN_CHECKED;

static inline tn_status tn_matcher_step(tn_matcher *matcher, uint32_t *state, char byte)
{
    size_t index = *state * matcher->class_count + matcher->classes[(uint8_t)byte];
    if (matcher->transitions.data[index] == TN_NOT_BUILT)
        TN_TRY(tn_matcher_build(matcher, *state, (uint8_t)byte));
    *state = matcher->transitions.data[index];
    return TN_OK;
}

tn_status tn_matcher_feed(tn_matcher *matcher, uint32_t *state, tn_span text) TN_CHECKED;

/* Whether the text so far is a match; and whether it is one that nothing can follow. */
bool tn_matcher_accepts(const tn_matcher *matcher, uint32_t state);
bool tn_matcher_is_final(const tn_matcher *matcher, uint32_t state);

#endif
