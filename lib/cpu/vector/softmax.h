/* The pieces of an online softmax, taken a tile at a time, for attention and the classifier.
 *
 * A maximum may pass over a NaN, but its exponential is NaN, and so is the row's sum. */
#ifndef CPU_VECTOR_SOFTMAX_H
#define CPU_VECTOR_SOFTMAX_H

#include "cpu/vector/functions.h"

#include <float.h>

/* maxima[i] = the larger of itself and the visible scores of row i, before scaling */
static void raise_maxima(const cpu_scores *scores, float *maxima)
{
    for (size_t row = 0; row < scores->rows; row++) {
        const float *s = scores->data + row * scores->stride;
        size_t visible = cpu_visible(scores, row);
        vector most = splat(maxima[row]);
        for (size_t i = 0; i < visible; i += LANES)
            most = larger(first_lanes(load(s + i, visible - i), visible - i, -FLT_MAX), most);
        maxima[row] = largest_lane(most);
    }
}

/* Each visible score s of row i becomes exp(scale * (s - maxima[i])), and the others 0.
 * sums[i] is their sum. */
static void exponentiate(const cpu_scores *scores, const float *maxima, float *sums)
{
    size_t columns = scores->columns;
    float factor = scores->scale;
    for (size_t row = 0; row < scores->rows; row++) {
        float *s = scores->data + row * scores->stride, most = maxima[row];
        size_t visible = cpu_visible(scores, row), i = 0;
        vector total = splat(0);
        for (; i < visible; i += LANES) {
            vector e = exponential((load(s + i, columns - i) - most) * factor);
            e = first_lanes(e, visible - i, 0);
            total += e;
            store(s + i, e, columns - i);
        }
        for (; i < columns; i += LANES)
            store(s + i, splat(0), columns - i);
        sums[row] = sum_of_lanes(total);
    }
}

/* With m the factors of dropout, and the derivation in attention.c:
 *
 *     p = exp(scale * s - log_sum),    ds = scale * p * (m * dp - expected) */
static void score_gradients(const cpu_score_gradients *arguments)
{
    cpu_score_gradients row = *arguments;
    size_t i = 0;
    for (; i < row.visible; i += LANES) {
        size_t n = row.columns - i;
        vector p =
            exponential(fused(load(row.scores + i, n), splat(row.scale), splat(-row.log_sum)));
        p = first_lanes(p, row.visible - i, 0);
        vector kept = row.mask.threshold ? p * dropout_factors(&row.mask, i) : p;
        vector ds = fused(kept, load(row.gradients + i, n), p * -row.expected);
        store(row.scores + i, kept, n);
        store(row.gradients + i, ds * row.scale, n);
    }
    for (; i < row.columns; i += LANES) {
        store(row.scores + i, splat(0), row.columns - i);
        store(row.gradients + i, splat(0), row.columns - i);
    }
}

#endif
