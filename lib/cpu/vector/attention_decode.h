/* One query's heads against a few rows of keys and values, for cpu/attention_decode.c. Heads that
 * share a KV head are taken together, so that a number from the cache is widened once for them. */
#ifndef CPU_VECTOR_ATTENTION_DECODE_H
#define CPU_VECTOR_ATTENTION_DECODE_H

#include "cpu/vector/vector.h"

enum {
    HEADS_AT_ONCE = 3,
    VALUE_VECTORS = 4, /* of a head, summed side by side */
};

/* Some of the heads that share one KV head. Constant members specialise the loops. */
typedef struct head_tile {
    size_t head, heads;
    size_t column; /* of their KV head, in a row of keys or of values */
    tn_dtype dtype;
} head_tile;

typedef vector score_sums[HEADS_AT_ONCE][CPU_KEYS_AT_ONCE];

/* Adds the products of one vector of channels, of which `count` are left. */
INLINE void score_channels(const cpu_key_span *span, head_tile tile, const size_t *offsets,
                           size_t channel, size_t count, score_sums sums)
{
    const float *q = span->q + tile.head * span->head_size + channel;
    UNROLLED
    for (size_t j = 0; j < CPU_KEYS_AT_ONCE; j++) {
        vector k = load_numbers(span->k, tile.dtype, offsets[j] + tile.column + channel, count);
        UNROLLED
        for (size_t i = 0; i < tile.heads; i++)
            sums[i][j] = fused(load(q + i * span->head_size, count), k, sums[i][j]);
    }
}

INLINE void score_tile(const cpu_key_span *span, head_tile tile, size_t key)
{
    size_t size = span->head_size, channel = 0;
    score_sums sums = {0};
    for (; channel + LANES <= size; channel += LANES)
        score_channels(span, tile, span->offsets + key, channel, LANES, sums);
    if (channel < size)
        score_channels(span, tile, span->offsets + key, channel, size - channel, sums);
    UNROLLED
    for (size_t i = 0; i < tile.heads; i++) {
        UNROLLED
        for (size_t j = 0; j < CPU_KEYS_AT_ONCE; j++)
            span->weights[(tile.head + i) * CPU_SPAN_KEYS + key + j] = sum_of_lanes(sums[i][j]);
    }
}

/* Up to VALUE_VECTORS vectors of the tile's heads of y, which have `count` channels left. */
INLINE void weigh_channels(const cpu_key_span *span, head_tile tile, size_t channel, size_t count)
{
    const float *weights = span->weights + tile.head * CPU_SPAN_KEYS;
    vector sums[HEADS_AT_ONCE][VALUE_VECTORS] = {0};
    for (size_t key = 0; key < span->keys; key++) {
        size_t first = span->offsets[key] + tile.column + channel;
        UNROLLED
        for (size_t j = 0; j < VALUE_VECTORS; j++) {
            if (j * LANES >= count)
                continue;
            vector v = load_numbers(span->v, tile.dtype, first + j * LANES, count - j * LANES);
            UNROLLED
            for (size_t i = 0; i < tile.heads; i++)
                sums[i][j] = fused(splat(weights[i * CPU_SPAN_KEYS + key]), v, sums[i][j]);
        }
    }
    UNROLLED
    for (size_t i = 0; i < tile.heads; i++) {
        float *y = span->y + (tile.head + i) * span->head_size + channel;
        UNROLLED
        for (size_t j = 0; j < VALUE_VECTORS; j++)
            if (j * LANES < count)
                store(y + j * LANES, sums[i][j], count - j * LANES);
    }
}

INLINE void weigh_tile(const cpu_key_span *span, head_tile tile, size_t key)
{
    (void)key;
    size_t size = span->head_size, whole = VALUE_VECTORS * LANES, channel = 0;
    for (; channel + whole <= size; channel += whole)
        weigh_channels(span, tile, channel, whole);
    if (channel < size)
        weigh_channels(span, tile, channel, size - channel);
}

typedef void head_tile_kernel(const cpu_key_span *, head_tile, size_t key);

INLINE void for_heads_of(const cpu_key_span *span, size_t kv_head, tn_dtype dtype,
                         head_tile_kernel *kernel, size_t key)
{
    size_t head = kv_head * span->group, end = head + span->group;
    size_t column = kv_head * span->head_size;
    for (; head + HEADS_AT_ONCE <= end; head += HEADS_AT_ONCE)
        kernel(span, (head_tile){head, HEADS_AT_ONCE, column, dtype}, key);
    if (head + 2 == end)
        kernel(span, (head_tile){head, 2, column, dtype}, key);
    else if (head < end)
        kernel(span, (head_tile){head, 1, column, dtype}, key);
}

/* One KV head's share of the next few rows. In the KV cache a row's values follow its keys, and
 * they are fetched too, so that memory is read as one stream. */
INLINE void prefetch_keys(const cpu_key_span *span, size_t kv_head, size_t key)
{
    size_t size = tn_dtype_size(span->dtype), bytes = 2 * span->head_size * size;
    for (size_t j = key; j < key + CPU_KEYS_AT_ONCE; j++) {
        const char *ahead = (const char *)span->k + span->offsets[j] * size + kv_head * bytes;
        for (size_t byte = 0; byte < bytes; byte += 64)
            __builtin_prefetch(ahead + byte);
    }
}

/* weights[head][key] = q[head] . k[key][head / group] */
static void score_keys(const cpu_key_span *span)
{
    for (size_t key = 0; key < span->keys; key += CPU_KEYS_AT_ONCE) {
        for (size_t kv_head = 0; kv_head < span->kv_heads; kv_head++) {
            prefetch_keys(span, kv_head, key + CPU_KEYS_AT_ONCE);
            if (span->dtype == TN_F32)
                for_heads_of(span, kv_head, TN_F32, score_tile, key);
            else
                for_heads_of(span, kv_head, TN_F16, score_tile, key);
        }
    }
}

/* y[head] = sum over keys of weights[head][key] v[key][head / group] */
static void weigh_values(const cpu_key_span *span)
{
    for (size_t kv_head = 0; kv_head < span->kv_heads; kv_head++) {
        if (span->dtype == TN_F32)
            for_heads_of(span, kv_head, TN_F32, weigh_tile, 0);
        else
            for_heads_of(span, kv_head, TN_F16, weigh_tile, 0);
    }
}

#endif
