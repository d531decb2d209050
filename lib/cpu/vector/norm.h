/* One row of LayerNorm or RMSNorm, forward and backward. */
#ifndef CPU_VECTOR_NORM_H
#define CPU_VECTOR_NORM_H

#include "cpu/vector/rows.h"

#include <math.h>

/* The variance is taken about the mean, in a second pass: mean(x^2) - mean^2 would cancel. */
static void norm(const tn_norm_args *args, size_t row)
{
    size_t width = args->width, offset = tn_norm_offset(args, row);
    const float *x = (const float *)args->x + offset;
    const float *weight = args->weight, *bias = args->bias;
    float *y = (float *)args->y + offset, weight_offset = args->weight_offset;

    float mean = args->kind == TN_LAYER_NORM ? sum(x, width) / (float)width : 0;
    vector squares = splat(0);
    for (size_t i = 0; i < width; i += LANES) {
        vector centred = first_lanes(load(x + i, width - i) - mean, width - i, 0);
        squares = fused(centred, centred, squares);
    }
    float factor = 1 / sqrtf(sum_of_lanes(squares) / (float)width + args->epsilon);

    for (size_t i = 0; i < width; i += LANES) {
        size_t n = width - i;
        vector normal = (load(x + i, n) - mean) * factor;
        vector gain = load(weight + i, n) + weight_offset;
        store(y + i, fused(normal, gain, bias ? load(bias + i, n) : splat(0)), n);
    }
    if (args->statistics) {
        args->statistics[2 * row] = mean;
        args->statistics[2 * row + 1] = factor;
    }
}

/* With normal = (x - mean) * scale and g = dy * (weight_offset + weight):
 *
 *     dweight += dy * normal,    dbias += dy
 *     dx = scale * (g - mean(g) - normal * mean(g * normal))
 *
 * The second term comes through the mean, so RMSNorm lacks it; the third through the scale.
 * `dweight` and `dbias` are NULL if they are not wanted. */
static void norm_backward(const tn_norm_args *args, const tn_norm_gradients *gradients, size_t row,
                          float *dweight, float *dbias)
{
    size_t width = args->width, offset = tn_norm_offset(args, row);
    const float *x = (const float *)args->x + offset, *weight = args->weight;
    const float *dy = (const float *)gradients->y + offset, weight_offset = args->weight_offset;
    float mean = args->statistics[2 * row], factor = args->statistics[2 * row + 1];

    vector plain = splat(0), weighted = splat(0);
    for (size_t i = 0; i < width; i += LANES) {
        size_t n = width - i;
        vector normal = (load(x + i, n) - mean) * factor;
        vector d = load(dy + i, n), g = d * (load(weight + i, n) + weight_offset);
        plain += g;
        weighted = fused(g, normal, weighted);
        if (dweight)
            store(dweight + i, fused(d, normal, load(dweight + i, n)), n);
        if (dbias)
            store(dbias + i, d + load(dbias + i, n), n);
    }
    if (!gradients->x.data)
        return;
    float *dx = (float *)gradients->x.data + offset;
    float shift = args->kind == TN_LAYER_NORM ? sum_of_lanes(plain) / (float)width : 0;
    float slope = sum_of_lanes(weighted) / (float)width;

    bool accumulate = gradients->x.accumulate;
    for (size_t i = 0; i < width; i += LANES) {
        size_t n = width - i;
        vector normal = (load(x + i, n) - mean) * factor;
        vector d = fused(load(dy + i, n), load(weight + i, n) + weight_offset, splat(-shift));
        d = fused(normal, splat(-slope), d);
        store(dx + i, fused(d, splat(factor), accumulate ? load(dx + i, n) : splat(0)), n);
    }
}

#endif
