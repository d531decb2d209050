/* Top-k without sorting the vocabulary. The softmax needs the largest logit anyway, and finding it
 * block by block shows which few blocks can hold a token good enough for the list. */
#include "generate/top_k.h"

#include "base/memory.h"
#include "cpu/isa.h"

#include <float.h>
#include <math.h>

enum {
    BLOCK = 256
};

tn_status tn_top_k_init(tn_top_k *list, size_t capacity, size_t tokens, size_t logit_count)
{
    const cpu_isa *set;
    TN_TRY(cpu_choose_isa(&set));
    *list = (tn_top_k){.capacity = capacity, tokens, logit_count, .kernels = set->kernels};
    TN_TRY(TN_ALLOC(list->best, capacity));
    return TN_ALLOC(list->maxima, tn_divide_up(logit_count, BLOCK));
}

void tn_top_k_release(tn_top_k *list)
{
    free(list->best);
    free(list->maxima);
}

/* log(sum_i exp(logits[i])) = most + log(sum over blocks of sum * exp(maximum - most))
 *
 * where a block's sum is taken relative to its own maximum. */
tn_status tn_top_k_log_sum_exp(tn_top_k *list, const float *logits, double *log_sum)
{
    double most = -FLT_MAX, total = 0;
    float copy[BLOCK];
    for (size_t first = 0; first < list->logit_count; first += BLOCK) {
        size_t count = tn_min(BLOCK, list->logit_count - first);
        float maximum = -FLT_MAX, sum;
        cpu_scores block = {copy, 1, count, BLOCK, (ptrdiff_t)count, .scale = 1};
        memcpy(copy, logits + first, count * sizeof *logits);
        list->kernels->raise_maxima(&block, &maximum);
        list->kernels->exponentiate(&block, &maximum, &sum);
        list->maxima[first / BLOCK] = maximum;
        if (maximum > most) {
            total *= exp(most - maximum);
            most = maximum;
        }
        total += sum * exp(maximum - most);
    }
    *log_sum = most + log(total);
    if (!isfinite(*log_sum))
        return tn_fail(TN_ERROR_DATA,
                       "the model's output is not finite; its weights are damaged or diverged");
    return TN_OK;
}

static bool admits(const tn_top_k *list, double total)
{
    return list->count < list->capacity || total > list->best[list->count - 1].total;
}

static void insert(tn_top_k *list, tn_candidate candidate)
{
    list->count += list->count < list->capacity;
    size_t place = list->count - 1;
    for (; place > 0 && list->best[place - 1].total < candidate.total; place--)
        list->best[place] = list->best[place - 1];
    list->best[place] = candidate;
}

tn_status tn_top_k_offer(tn_top_k *list, size_t parent, double total, const float *logits)
{
    double log_sum;
    TN_TRY(tn_top_k_log_sum_exp(list, logits, &log_sum));
    for (uint32_t first = 0; first < list->tokens; first += BLOCK) {
        if (!admits(list, total + (list->maxima[first / BLOCK] - log_sum)))
            continue;
        for (uint32_t id = first; id < tn_min(first + BLOCK, list->tokens); id++) {
            double logprob = logits[id] - log_sum;
            if (admits(list, total + logprob))
                insert(list, (tn_candidate){parent, id, logprob, total + logprob});
        }
    }
    return TN_OK;
}
