/* Temperature, top-k, top-p (nucleus) and min-p sampling, with a repetition penalty. Candidates
 * stay in id order and are never sorted, so a rounding change in the logits changes a draw only as
 * often as it moves probability. */
#include "generate/sampler.h"

#include "base/memory.h"
#include "base/random.h"

#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <string.h>

/* Tokens e^30 times less likely than the best are left out: a million of them hold 1e-7. */
static const float NEGLIGIBLE = -30;

enum {
    DIGIT_BITS = 10,
    DIGITS = 3, /* a float from 0 to 1 has 30 bits that vary */
};

typedef struct candidate {
    float weight; /* its probability, relative to the likeliest's */
    uint32_t id;
} candidate;

struct tn_sampler {
    size_t tokens;
    float *adjusted;       /* [tokens], logits after the penalty and the mask */
    candidate *candidates; /* [tokens] */
    size_t count;          /* of candidates */
};

uint64_t tn_sampling_key(uint64_t seed, uint64_t index)
{
    return tn_random(tn_random(seed, TN_RANDOM_SAMPLING), index);
}

tn_status tn_sampler_create(size_t tokens, tn_sampler **result)
{
    TN_OWNED(tn_sampler) *sampler = NULL;
    TN_TRY(TN_ALLOC(sampler, 1));
    sampler->tokens = tokens;
    TN_TRY(TN_ALLOC(sampler->adjusted, tokens));
    TN_TRY(TN_ALLOC(sampler->candidates, tokens));
    *result = TN_TAKE(sampler);
    return TN_OK;
}

void tn_sampler_free(tn_sampler *sampler)
{
    if (!sampler)
        return;
    free(sampler->adjusted);
    free(sampler->candidates);
    free(sampler);
}

/* A token is penalized once, however often it has appeared. */
static const float *penalize(tn_sampler *sampler, const tn_draw *draw)
{
    float penalty = (float)draw->sampling->repeat_penalty;
    if (penalty == 1)
        return draw->logits;
    memcpy(sampler->adjusted, draw->logits, sampler->tokens * sizeof *draw->logits);
    for (size_t i = 0; i < draw->history_count; i++) {
        uint32_t id = draw->history[i];
        float logit = draw->logits[id];
        sampler->adjusted[id] = logit > 0 ? logit / penalty : logit * penalty;
    }
    return sampler->adjusted;
}

/* A token that is not allowed gets a logit so low that no temperature gives it any weight. */
static const float *mask(tn_sampler *sampler, const float *logits, const uint64_t *allowed)
{
    if (!allowed)
        return logits;
    float *masked = sampler->adjusted;
    for (size_t id = 0; id < sampler->tokens; id++)
        masked[id] = allowed[id / 64] >> id % 64 & 1 ? logits[id] : -FLT_MAX;
    return masked;
}

/* NaN if any of them is not finite. */
static float largest(const float *logits, size_t count)
{
    float most = -FLT_MAX, zero_if_finite = 0;
#ifndef __clang__ /* which cannot vectorize a maximum, and warns of that */
#pragma omp simd reduction(max : most) reduction(+ : zero_if_finite)
#endif
    for (size_t i = 0; i < count; i++) {
        most = logits[i] > most ? logits[i] : most;
        zero_if_finite += logits[i] * 0;
    }
    return most + zero_if_finite;
}

/* weight = exp((logit - most) / temperature) */
static void weigh(tn_sampler *sampler, const float *logits, float most, double temperature)
{
    float sharpness = (float)fmin(1 / temperature, FLT_MAX);
    candidate *candidates = sampler->candidates;
    size_t tokens = sampler->tokens, count = 0;
    for (size_t id = 0; id < tokens; id++) {
        float exponent = (logits[id] - most) * sharpness;
        if (exponent > NEGLIGIBLE)
            candidates[count++] = (candidate){expf(exponent), (uint32_t)id};
    }
    sampler->count = count;
}

static double total_weight(const tn_sampler *sampler)
{
    double total = 0;
    for (size_t i = 0; i < sampler->count; i++)
        total += sampler->candidates[i].weight;
    return total;
}

/* Positive floats are in the order of their bits. */
static uint32_t bits_of(float weight)
{
    uint32_t bits;
    memcpy(&bits, &weight, sizeof bits);
    return bits;
}

/* Keeps the fewest of the likeliest candidates that make up `amount`: by weight for top-p, or by
 * number for top-k.
 *
 * Radix select finds the smallest weight kept, a digit at a time: count the candidates that share
 * the digits found so far by their next one, and go down the histogram until the amount is met. */
static void keep_likeliest(tn_sampler *sampler, double amount, bool by_weight)
{
    candidate *candidates = sampler->candidates;
    uint32_t least = 0;
    for (int shift = (DIGITS - 1) * DIGIT_BITS; shift >= 0; shift -= DIGIT_BITS) {
        double histogram[1 << DIGIT_BITS] = {0};
        least <<= DIGIT_BITS;
        for (size_t i = 0; i < sampler->count; i++) {
            uint32_t digit = (bits_of(candidates[i].weight) >> shift) - least;
            if (digit < TN_COUNT(histogram))
                histogram[digit] += by_weight ? candidates[i].weight : 1;
        }
        uint32_t digit = TN_COUNT(histogram) - 1;
        for (; digit > 0 && histogram[digit] < amount; digit--)
            amount -= histogram[digit];
        least += digit;
    }

    /* Ties at that weight are kept in id order until the amount is met. */
    size_t kept = 0;
    for (size_t i = 0; i < sampler->count; i++) {
        uint32_t bits = bits_of(candidates[i].weight);
        if (bits > least || (bits == least && amount > 0))
            candidates[kept++] = candidates[i];
        if (bits == least)
            amount -= by_weight ? candidates[i].weight : 1;
    }
    sampler->count = kept;
}

static void keep_at_least(tn_sampler *sampler, double weight)
{
    size_t kept = 0;
    for (size_t i = 0; i < sampler->count; i++)
        if (sampler->candidates[i].weight >= weight)
            sampler->candidates[kept++] = sampler->candidates[i];
    sampler->count = kept;
}

static uint32_t pick(const tn_sampler *sampler, double uniform)
{
    double left = uniform * total_weight(sampler);
    size_t i = 0;
    for (; i + 1 < sampler->count && left >= sampler->candidates[i].weight; i++)
        left -= sampler->candidates[i].weight;
    return sampler->candidates[i].id;
}

tn_status tn_sample(tn_sampler *sampler, const tn_draw *draw, uint32_t *id)
{
    const tn_sampling *settings = draw->sampling;
    const float *logits = mask(sampler, penalize(sampler, draw), draw->allowed);
    float most = largest(logits, sampler->tokens);
    if (isnan(most))
        return tn_fail(TN_ERROR_DATA,
                       "the model's output is not finite; its weights are damaged or diverged");
    if (settings->temperature == 0) {
        for (*id = 0; logits[*id] != most;)
            ++*id;
        return TN_OK;
    }

    /* The likeliest has a weight of 1, and is always kept. */
    weigh(sampler, logits, most, settings->temperature);
    if (settings->top_k > 0 && settings->top_k < sampler->count)
        keep_likeliest(sampler, (double)settings->top_k, false);
    if (settings->top_p < 1)
        keep_likeliest(sampler, fmax(1, settings->top_p * total_weight(sampler)), true);
    if (settings->min_p > 0)
        keep_at_least(sampler, settings->min_p);
    *id = pick(sampler, draw->uniform);
    return TN_OK;
}

double tn_log_sum_exp(const float *logits, size_t count)
{
    float most = largest(logits, count);
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += expf(logits[i] - most);
    return most + log(sum);
}
