/* Choosing the next token from a model's logits, in time linear in the vocabulary. */
#ifndef GENERATE_SAMPLER_H
#define GENERATE_SAMPLER_H

#include "base/error.h"

#include <stdint.h>

/* Applied in this order, each to what the one before it left. */
typedef struct tn_sampling {
    double repeat_penalty; /* on tokens of the history: divides a positive logit, multiplies a
                              negative one. 1 does nothing. */
    double temperature;    /* divides the logits; 0 takes the likeliest token */
    size_t top_k;          /* keeps this many of the likeliest; 0 keeps all */
    double top_p;          /* nucleus: keeps the fewest that hold this probability; 1 keeps all */
    double min_p;          /* keeps those at least this likely, relative to the likeliest */
} tn_sampling;

#define TN_DEFAULT_TEMPERATURE 0.8

typedef struct tn_draw {
    const tn_sampling *sampling;
    const float *logits;
    const uint32_t *history;
    size_t history_count;
    double uniform;          /* a random number in [0, 1) */
    const uint64_t *allowed; /* a bit for each token, at least one of them set; or NULL for all */
} tn_draw;

/* The key to the random numbers of request number `index`, whose token i takes the i-th of them. */
uint64_t tn_sampling_key(uint64_t seed, uint64_t index);

/* Working memory, which draws with any settings can share. */
typedef struct tn_sampler tn_sampler;

/* Only ids below `tokens` are chosen, however many logits a padded model gives. */
tn_status tn_sampler_create(size_t tokens, tn_sampler **sampler) TN_CHECKED;
void tn_sampler_free(tn_sampler *sampler);
TN_OWNABLE(tn_sampler);

/* Of equally likely tokens, the lower id counts as the likelier. Fails if a logit is not finite. */
tn_status tn_sample(tn_sampler *sampler, const tn_draw *draw, uint32_t *id) TN_CHECKED;

/* log(sum_i exp(logits[i])). A logit less this is its token's log-probability. */
double tn_log_sum_exp(const float *logits, size_t count);

#endif
