/* Sampling, by sorting. */
#include "reference/reference.h"
#include "reference/tap.h"

#include <stdlib.h>

typedef struct token {
    double weight;
    int32_t id;
} token;

static bool has_bit(const uint64_t *mask, size_t id)
{
    return mask[id / 64] >> id % 64 & 1;
}

static int likeliest_first(const void *a, const void *b)
{
    const token *x = a, *y = b;
    return x->weight != y->weight ? (x->weight < y->weight) - (x->weight > y->weight)
                                  : x->id - y->id;
}

static int lowest_id_first(const void *a, const void *b)
{
    return ((const token *)a)->id - ((const token *)b)->id;
}

/* The first token at which the running sum passes this share of the total. */
static size_t crossing(const token *tokens, size_t count, double share, double *margin)
{
    double total = 0, sum = 0;
    for (size_t i = 0; i < count; i++)
        total += tokens[i].weight;
    size_t i = 0;
    for (; i + 1 < count; i++) {
        sum += tokens[i].weight;
        *margin = fmin(*margin, fabs(sum / total - share));
        if (sum / total > share)
            break;
    }
    return i;
}

/* The tokens come with their logits for weights. */
static int32_t choose(token *tokens, size_t count, const tn_draw *draw, double *margin)
{
    const tn_sampling *settings = &draw->sampling;
    qsort(tokens, count, sizeof *tokens, likeliest_first);
    if (settings->temperature == 0)
        return tokens[0].id;
    double most = tokens[0].weight;
    for (size_t i = 0; i < count; i++)
        tokens[i].weight = exp((tokens[i].weight - most) / settings->temperature);
    if (settings->top_k > 0 && settings->top_k < count)
        count = settings->top_k;
    if (settings->top_p < 1)
        count = crossing(tokens, count, settings->top_p, margin) + 1;
    for (size_t i = 1; i < count && settings->min_p > 0; i++) {
        *margin = fmin(*margin, fabs(tokens[i].weight - settings->min_p));
        if (tokens[i].weight < settings->min_p)
            count = i;
    }
    qsort(tokens, count, sizeof *tokens, lowest_id_first);
    return tokens[crossing(tokens, count, draw->uniform, margin)].id;
}

int32_t reference_sample(const tn_sample_args *args, const tn_draw *draw, const double *logits,
                         double *logprob, double *margin)
{
    token *tokens = tap_allocate(args->tokens, sizeof *tokens);
    size_t count = 0;
    bool draws = draw->is_wanted;
    for (size_t id = 0; id < args->tokens; id++) {
        double logit = logits[id], penalty = draw->sampling.repeat_penalty;
        if (draw->allowed && !has_bit(draw->allowed, id))
            continue;
        if (draw->seen && has_bit(draw->seen, id))
            logit = logit > 0 ? logit / penalty : logit * penalty;
        draws = draws && isfinite(logit);
        tokens[count++] = (token){logit, (int32_t)id};
    }
    *margin = 1;
    int32_t id = draws ? choose(tokens, count, draw, margin) : TN_NO_DRAW;
    free(tokens);

    double sum = 0;
    for (size_t i = 0; draws && i < args->vocabulary; i++)
        sum += exp(logits[i] - logits[id]);
    *logprob = draws && draw->wants_logprob ? -log(sum) : 0;
    return id;
}
