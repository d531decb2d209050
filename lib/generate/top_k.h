/* For beam search: the top-k one-token extensions of several sequences. */
#ifndef GENERATE_TOP_K_H
#define GENERATE_TOP_K_H

#include "base/error.h"

#include <stdint.h>

typedef struct tn_candidate {
    size_t parent; /* the caller's number for the sequence */
    uint32_t id;
    double logprob; /* of this token, */
    double total;   /* and of the sequence with it */
} tn_candidate;

/* Set `count` to 0 to start again. */
typedef struct tn_top_k {
    tn_candidate *best; /* [count], likeliest first; of equals, the one that was offered first */
    size_t count, capacity;
    size_t tokens, logit_count;
    float *maxima; /* of each block of the current logits */
    const struct cpu_kernels *kernels;
} tn_top_k;

/* Only ids below `tokens` are listed, though all of a padded model's logits take their share of the
 * probability. */
tn_status tn_top_k_init(tn_top_k *list, size_t capacity, size_t tokens,
                        size_t logit_count) TN_CHECKED;
void tn_top_k_release(tn_top_k *list);

/* A logit less this is its token's log-probability. Fails if the logits give no probabilities. */
tn_status tn_top_k_log_sum_exp(tn_top_k *list, const float *logits, double *log_sum) TN_CHECKED;

/* Offers every token after a sequence whose log-probability so far is `total`. Fails likewise. */
tn_status tn_top_k_offer(tn_top_k *list, size_t parent, double total,
                         const float *logits) TN_CHECKED;

#endif
