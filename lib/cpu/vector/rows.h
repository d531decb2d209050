/* Small loops over one row, shared by several operations. */
#ifndef CPU_VECTOR_ROWS_H
#define CPU_VECTOR_ROWS_H

#include "cpu/vector/vector.h"

/* to = from, in fp32 */
static void widen(float *to, const void *from, tn_dtype dtype, size_t count)
{
    for (size_t i = 0; i < count; i += LANES)
        store(to + i, load_numbers(from, dtype, i, count - i), count - i);
}

/* To the nearest f16, ties to even, and at most the largest. The exponent's bias goes from 127 to
 * 15. A subnormal f16 is a whole number of 2^-24, which adding 0.5 leaves in a float's low bits. */
INLINE halves to_f16(vector a)
{
    vector size = smaller(splat(65504), (vector)((words)a & 0x7fffffff));
    words bits = (words)size, sign = (words)a >> 16 & 0x8000;
    words normal = ((bits + 0xfff + (bits >> 13 & 1)) >> 13) - ((127 - 15) << 10);
    words subnormal = (words)(size + 0.5f) & 0x7ff;
    vector half = choose(size < 0x1p-14f, (vector)subnormal, (vector)normal);
    half = choose((integers)bits > 0x7f800000, (vector)((words){0} + 0x7e00), half);
    return __builtin_convertvector((words)half | sign, halves);
}

/* A NaN is made quiet, so that its upper half is a NaN too. */
INLINE halves to_bf16(vector a)
{
    words is_nan = (words)((integers)((words)a & 0x7fffffff) > 0x7f800000);
    return __builtin_convertvector((words)round_to_bf16(a) >> 16 | (is_nan & 0x40), halves);
}

/* to = from, in f16 or bf16 */
static void narrow(uint16_t *to, tn_dtype dtype, const float *from, size_t count)
{
    for (size_t i = 0; i < count; i += LANES) {
        vector wide = load(from + i, count - i);
        halves half = dtype == TN_BF16 ? to_bf16(wide) : to_f16(wide);
        if (count - i >= LANES)
            memcpy(to + i, &half, sizeof half);
        else
            memcpy(to + i, &half, (count - i) * sizeof *to);
    }
}

/* to += from */
static void add(float *to, const float *from, size_t count)
{
    for (size_t i = 0; i < count; i += LANES) {
        size_t n = count - i;
        store(to + i, load(to + i, n) + load(from + i, n), n);
    }
}

/* to = from * factor + offset; the two may be one */
static void scale(float *to, const float *from, float factor, float offset, size_t count)
{
    for (size_t i = 0; i < count; i += LANES) {
        size_t n = count - i;
        store(to + i, fused(load(from + i, n), splat(factor), splat(offset)), n);
    }
}

/* The same from fp32 or bf16. */
static void widen_scaled(float *to, tn_matrix from, float factor, float offset, size_t count)
{
    if (from.dtype == TN_F32) {
        scale(to, from.data, factor, offset, count);
        return;
    }
    for (size_t i = 0; i < count; i += LANES) {
        vector x = load_numbers(from.data, TN_BF16, i, count - i);
        store(to + i, fused(x, splat(factor), splat(offset)), count - i);
    }
}

/* to += factor * dropout(from) */
static void add_dropped(float *to, const float *from, float factor, const cpu_mask *row_mask,
                        size_t count)
{
    cpu_mask mask = *row_mask;
    for (size_t i = 0; i < count; i += LANES) {
        size_t n = count - i;
        vector x = load(from + i, n);
        if (mask.threshold)
            x *= dropout_factors(&mask, i);
        store(to + i, fused(x, splat(factor), load(to + i, n)), n);
    }
}

/* values = dropout(values) */
static void drop(float *values, const cpu_mask *row_mask, size_t count)
{
    cpu_mask mask = *row_mask;
    for (size_t i = 0; mask.threshold && i < count; i += LANES)
        store(values + i, load(values + i, count - i) * dropout_factors(&mask, i), count - i);
}

/* RoPE: rotates each pair (head[i], head[half + i]) by its angle, or back if `sign` is -1. */
static void rotate(float *head, const float *angles, float sign, size_t half)
{
    for (size_t i = 0; i < half; i += LANES) {
        size_t n = half - i;
        vector a = load(head + i, n), b = load(head + half + i, n);
        vector cosine = load(angles + i, n), sine = sign * load(angles + half + i, n);
        store(head + i, fused(a, cosine, -b * sine), n);
        store(head + half + i, fused(b, cosine, a * sine), n);
    }
}

static float sum(const float *values, size_t count)
{
    vector total = splat(0);
    for (size_t i = 0; i < count; i += LANES)
        total += load(values + i, count - i);
    return sum_of_lanes(total);
}

static float dot(const float *a, const float *b, size_t count)
{
    vector total = splat(0);
    for (size_t i = 0; i < count; i += LANES)
        total = fused(load(a + i, count - i), load(b + i, count - i), total);
    return sum_of_lanes(total);
}

#endif
