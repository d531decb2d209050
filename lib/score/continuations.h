/* Log-likelihoods of continuations given their contexts, for many short ones at once. */
#ifndef SCORE_CONTINUATIONS_H
#define SCORE_CONTINUATIONS_H

#include "model/runner.h"

typedef struct tn_likelihood {
    double logprob; /* of all its tokens together */
    size_t tokens;
    bool is_greedy; /* greedy decoding would have given every token */
} tn_likelihood;

typedef struct tn_continuations tn_continuations;

/* With `shares_contexts`, continuations that are added in a row with one context have it computed
 * once, through a KV cache. The model must outlive the list. */
tn_status tn_continuations_create(tn_model *model, size_t context, bool shares_contexts,
                                  tn_continuations **list) TN_CHECKED;
void tn_continuations_free(tn_continuations *list);
TN_OWNABLE(tn_continuations);

/* Of the `count` ids, the first `given` are the context and the rest, if any, are scored.
 * 1 <= given <= count <= context + 1. */
tn_status tn_continuations_add(tn_continuations *list, const uint32_t *ids, size_t count,
                               size_t given) TN_CHECKED;

/* Whether enough has been added to run at full speed. More may be added all the same. */
bool tn_continuations_fill_a_batch(const tn_continuations *list);

/* One result for each that was added since the last run, in order; valid until the next call. */
tn_status tn_continuations_run(tn_continuations *list, const tn_likelihood **results,
                               size_t *count) TN_CHECKED;

#endif
