/* The operation that chooses each row's next token from its logits. operations.h has the
 * conventions. */
#ifndef BACKEND_SAMPLING_H
#define BACKEND_SAMPLING_H

#include "backend/operations.h"

#include <float.h>

/* Applied in this order, each to what the one before it left. Of equally likely tokens, the lower
 * id counts as the likelier. */
typedef struct tn_sampling {
    double repeat_penalty; /* on the tokens seen: divides a positive logit, multiplies a negative
                              one */
    double temperature;    /* divides the logits; 0 takes the likeliest token */
    size_t top_k;          /* keeps this many of the likeliest; 0 keeps all */
    double top_p;          /* nucleus: keeps the fewest that hold this probability; 1 keeps all */
    double min_p;          /* keeps those at least this likely, relative to the likeliest */
} tn_sampling;

/* Tokens e^30 times less likely than the best are left out: a million of them hold 1e-7. */
#define TN_NEGLIGIBLE_EXPONENT (-30.0f)

/* What one row asks for. The masks have a bit for each token. */
typedef struct tn_draw {
    tn_sampling sampling;
    double uniform;          /* a random number in [0, 1) */
    const uint64_t *seen;    /* the tokens to penalize; or NULL for none */
    const uint64_t *allowed; /* at least one; or NULL for all */
    bool is_wanted;          /* otherwise the row's logits are not read */
    bool wants_logprob;
} tn_draw;

enum {
    TN_NO_DRAW = -1
};

/* The tokens that are kept lie end to end in id order, each as long as its probability, and the one
 * at `uniform` is chosen. They are never sorted, so a rounding change in the logits changes a draw
 * only as often as it moves probability.
 *
 * The id is TN_NO_DRAW if none is wanted, or if an allowed token's logit is not finite. The
 * log-probability is the model's own, log softmax(logits)[id], or 0 if there is none to give. */
typedef struct tn_sample_args {
    int32_t *ids;         /* [rows] */
    double *logprobs;     /* [rows] */
    const float *logits;  /* [rows, stride], of which `vocabulary` columns are used */
    const tn_draw *draws; /* [rows] */
    size_t rows, vocabulary, stride;
    size_t tokens; /* only ids below this are chosen; fewer than the vocabulary if that is padded */
} tn_sample_args;

TN_PORTABLE float tn_penalized(float logit, float penalty)
{
    return logit > 0 ? logit / penalty : logit * penalty;
}

/* What the logits are multiplied by. */
TN_PORTABLE float tn_inverse_temperature(const tn_sampling *sampling)
{
    return (float)fmin(1 / sampling->temperature, (double)FLT_MAX);
}

#endif
