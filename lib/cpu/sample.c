/* Temperature, top-k, top-p (nucleus) and min-p sampling, with a repetition penalty, in time linear
 * in the vocabulary. A task takes a row. */
#include "base/pool.h"
#include "cpu/operations.h"

enum {
    DIGIT_BITS = 10,
    DIGITS = 3, /* a float from 0 to 1 has 30 bits that vary */
};

typedef struct candidate {
    float weight; /* its probability, relative to the likeliest's */
    uint32_t id;
} candidate;

/* One thread's working memory. */
typedef struct workspace {
    size_t tokens;
    float *adjusted;       /* [tokens], logits after the penalty and the mask */
    candidate *candidates; /* [tokens] */
    size_t count;          /* of candidates */
} workspace;

static const float *penalize(workspace *work, const float *logits, const tn_draw *draw)
{
    if (!draw->seen)
        return logits;
    memcpy(work->adjusted, logits, work->tokens * sizeof *logits);
    for (size_t first = 0; first < work->tokens; first += 64) {
        for (uint64_t bits = draw->seen[first / 64]; bits; bits &= bits - 1) {
            size_t id = first + (size_t)__builtin_ctzll(bits);
            work->adjusted[id] = tn_penalized(logits[id], (float)draw->sampling.repeat_penalty);
        }
    }
    return work->adjusted;
}

/* A token that is not allowed gets a logit so low that no temperature gives it any weight. */
static const float *mask(workspace *work, const float *logits, const uint64_t *allowed)
{
    if (!allowed)
        return logits;
    float *masked = work->adjusted;
    for (size_t id = 0; id < work->tokens; id++)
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
static void weigh(workspace *work, const float *logits, float most, float sharpness)
{
    candidate *candidates = work->candidates;
    size_t tokens = work->tokens, count = 0;
    for (size_t id = 0; id < tokens; id++) {
        float exponent = (logits[id] - most) * sharpness;
        if (exponent > TN_NEGLIGIBLE_EXPONENT)
            candidates[count++] = (candidate){expf(exponent), (uint32_t)id};
    }
    work->count = count;
}

static double total_weight(const workspace *work)
{
    double total = 0;
    for (size_t i = 0; i < work->count; i++)
        total += work->candidates[i].weight;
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
static void keep_likeliest(workspace *work, double amount, bool by_weight)
{
    candidate *candidates = work->candidates;
    uint32_t least = 0;
    for (int shift = (DIGITS - 1) * DIGIT_BITS; shift >= 0; shift -= DIGIT_BITS) {
        double histogram[1 << DIGIT_BITS] = {0};
        least <<= DIGIT_BITS;
        for (size_t i = 0; i < work->count; i++) {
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
    for (size_t i = 0; i < work->count; i++) {
        uint32_t bits = bits_of(candidates[i].weight);
        if (bits > least || (bits == least && amount > 0))
            candidates[kept++] = candidates[i];
        if (bits == least)
            amount -= by_weight ? candidates[i].weight : 1;
    }
    work->count = kept;
}

static void keep_at_least(workspace *work, double weight)
{
    size_t kept = 0;
    for (size_t i = 0; i < work->count; i++)
        if (work->candidates[i].weight >= weight)
            work->candidates[kept++] = work->candidates[i];
    work->count = kept;
}

static uint32_t pick(const workspace *work, double uniform)
{
    double left = uniform * total_weight(work);
    size_t i = 0;
    for (; i + 1 < work->count && left >= work->candidates[i].weight; i++)
        left -= work->candidates[i].weight;
    return work->candidates[i].id;
}

static int32_t choose(workspace *work, const float *raw_logits, const tn_draw *draw)
{
    const tn_sampling *settings = &draw->sampling;
    const float *logits = mask(work, penalize(work, raw_logits, draw), draw->allowed);
    float most = largest(logits, work->tokens);
    if (isnan(most))
        return TN_NO_DRAW;
    if (settings->temperature == 0) {
        int32_t id = 0;
        while (logits[id] != most)
            id++;
        return id;
    }

    /* The likeliest has a weight of 1, and is always kept. */
    weigh(work, logits, most, tn_inverse_temperature(settings));
    if (settings->top_k > 0 && settings->top_k < work->count)
        keep_likeliest(work, (double)settings->top_k, false);
    if (settings->top_p < 1)
        keep_likeliest(work, fmax(1, settings->top_p * total_weight(work)), true);
    if (settings->min_p > 0)
        keep_at_least(work, settings->min_p);
    return (int32_t)pick(work, draw->uniform);
}

static double log_sum_exp(const float *logits, size_t count)
{
    float most = largest(logits, count);
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += expf(logits[i] - most);
    return most + log(sum);
}

typedef struct sample_job {
    const tn_sample_args *args;
    float *memory; /* for each workspace, `floats` of it */
    size_t floats, workspaces;
} sample_job;

static void sample_row(void *context, size_t row, int thread)
{
    const sample_job *job = context;
    const tn_sample_args *args = job->args;
    const tn_draw *draw = &args->draws[row];
    const float *logits = args->logits + row * args->stride;
    size_t own = args->rows == job->workspaces ? row : (size_t)thread;
    float *memory = job->memory + own * job->floats;
    workspace work = {args->tokens, memory, (candidate *)(memory + args->tokens)};
    int32_t id = draw->is_wanted ? choose(&work, logits, draw) : TN_NO_DRAW;
    args->ids[row] = id;
    args->logprobs[row] = id != TN_NO_DRAW && draw->wants_logprob
                              ? logits[id] - log_sum_exp(logits, args->vocabulary)
                              : 0;
}

tn_status cpu_sample(tn_device *device, const tn_sample_args *args)
{
    cpu_device *cpu = cpu_of(device);
    size_t floats = args->tokens * (1 + sizeof(candidate) / sizeof(float));
    sample_job job = {args, .floats = tn_round_up(floats, CPU_CACHE_LINE_FLOATS),
                      .workspaces = tn_min(args->rows, (size_t)cpu->threads)};
    TN_TRY(cpu_reserve(cpu, CPU_INTERMEDIATE, job.workspaces * job.floats, &job.memory));
    tn_pool_run(device->pool, sample_row, &job, args->rows);
    return TN_OK;
}
