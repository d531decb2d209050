/* One query's heads against a few rows of keys and values, for cpu/attention_decode.c. */
#ifndef CPU_VECTOR_ATTENTION_DECODE_H
#define CPU_VECTOR_ATTENTION_DECODE_H

#include "cpu/vector/vector.h"

enum {
    VALUE_VECTORS = 4 /* of a head, summed side by side */
};

/* weights[head][key] = q[head] . k[key][head / group]
 *
 * Meanwhile it prefetches the next row, and the values that follow the keys in a row of the KV
 * cache, so that memory is read as one stream. */
static void score_keys(const cpu_key_span *span)
{
    size_t size = span->head_size, width = span->kv_heads * size;
    for (size_t key = 0; key < span->keys; key++) {
        const float *k = span->k + key * span->stride, *q = span->q;
        const float *ahead = k + span->stride;
        float *weight = span->weights + key;
        for (const float *end = k + width; k < end; k += size) {
            for (size_t i = 0; i < 2 * size; i += 64 / sizeof(float))
                __builtin_prefetch(ahead + i);
            ahead += 2 * size;
            for (size_t head = 0; head < span->group; head++, q += size, weight += span->keys) {
                vector sum = splat(0);
                for (size_t i = 0; i < size; i += LANES)
                    sum = fused(load(q + i, size - i), load(k + i, size - i), sum);
                *weight = sum_of_lanes(sum);
            }
        }
    }
}

/* Up to VALUE_VECTORS vectors of one head of y, which has `count` floats left. */
INLINE void weigh_channels(const cpu_key_span *span, const float *weights, const float *v, float *y,
                           size_t count)
{
    vector sums[VALUE_VECTORS] = {0};
    for (size_t key = 0; key < span->keys; key++, v += span->stride) {
        UNROLLED
        for (size_t j = 0; j < VALUE_VECTORS; j++)
            if (j * LANES < count)
                sums[j] =
                    fused(splat(weights[key]), load(v + j * LANES, count - j * LANES), sums[j]);
    }
    UNROLLED
    for (size_t j = 0; j < VALUE_VECTORS; j++)
        if (j * LANES < count)
            store(y + j * LANES, sums[j], count - j * LANES);
}

/* y[head] = sum over keys of weights[head][key] v[key][head / group] */
static void weigh_values(const cpu_key_span *span)
{
    size_t size = span->head_size, whole = VALUE_VECTORS * LANES;
    for (size_t head = 0; head < span->kv_heads * span->group; head++) {
        const float *weights = span->weights + head * span->keys;
        const float *v = span->v + head / span->group * size;
        float *y = span->y + head * size;
        size_t i = 0;
        for (; i + whole <= size; i += whole)
            weigh_channels(span, weights, v + i, y + i, whole);
        if (i < size)
            weigh_channels(span, weights, v + i, y + i, size - i);
    }
}

#endif
