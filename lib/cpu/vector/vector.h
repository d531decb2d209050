/* The vector type that the kernels are written over.
 *
 * An instruction set defines LANES and includes this file, then defines the functions declared
 * here. Arithmetic, comparison and casts are those of the compiler's vector extension. */
#ifndef CPU_VECTOR_VECTOR_H
#define CPU_VECTOR_VECTOR_H

#include "cpu/kernels.h"

/* Inlining and unrolling turn constant arguments into specialised loops, and arrays into registers.
 * Instrumented builds go without, or they would take minutes to compile. */
#if defined(CPU_COMPACT)
#define INLINE static inline
#define UNROLLED
#elif defined(__clang__)
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")
#endif

/* The lanes of a and then of b, picked by number. */
#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (integers){__VA_ARGS__})
#endif

typedef float vector __attribute__((vector_size(4 * LANES)));
typedef int32_t integers __attribute__((vector_size(4 * LANES))); /* what a comparison yields */
typedef uint32_t words __attribute__((vector_size(4 * LANES)));
typedef uint16_t halves __attribute__((vector_size(2 * LANES)));

INLINE vector splat(float value);                  /* the same bits in every lane */
INLINE vector fused(vector a, vector b, vector c); /* a * b + c */
INLINE vector larger(vector a, vector b);          /* NaN if b is */
INLINE vector smaller(vector a, vector b);         /* NaN if b is */
INLINE vector square_root(vector a);
INLINE float sum_of_lanes(vector a);
INLINE float largest_lane(vector a);
INLINE vector from_f16(halves a);
INLINE vector from_bf16(halves a);
INLINE void transpose(vector square[LANES]);
/* These touch only `count` floats, fewer than LANES. The other lanes are loaded as 0. */
INLINE vector load_part(const float *from, size_t count);
INLINE void store_part(float *to, vector a, size_t count);

/* `count` is how many floats are left, so that one loop serves a row and its ragged end. */
INLINE vector load(const float *from, size_t count)
{
    if (__builtin_expect(count < LANES, 0))
        return load_part(from, count);
    vector a;
    memcpy(&a, from, sizeof a);
    return a;
}

INLINE void store(float *to, vector a, size_t count)
{
    if (__builtin_expect(count < LANES, 0))
        store_part(to, a, count);
    else
        memcpy(to, &a, sizeof a);
}

/* Likewise from element `index` of an array of any float type. */
INLINE vector load_numbers(const void *array, tn_dtype dtype, size_t index, size_t count)
{
    if (dtype == TN_F32)
        return load((const float *)array + index, count);
    const uint16_t *from = (const uint16_t *)array + index;
    halves whole;
    if (__builtin_expect(count < LANES, 0)) {
        halves part = {0};
        memcpy(&part, from, count * sizeof *from);
        whole = part;
    } else {
        memcpy(&whole, from, sizeof whole);
    }
    return dtype == TN_BF16 ? from_bf16(whole) : from_f16(whole);
}

INLINE vector choose(integers condition, vector yes, vector no)
{
    return (vector)((condition & (integers)yes) | (~condition & (integers)no));
}

INLINE integers lane_numbers(void)
{
    static const int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    integers lanes;
    memcpy(&lanes, numbers, sizeof lanes);
    return lanes;
}

/* The first `count` lanes of a, then `filler`. */
INLINE vector first_lanes(vector a, size_t count, float filler)
{
    if (__builtin_expect(count < LANES, 0))
        return choose(lane_numbers() < (int32_t)count, a, splat(filler));
    return a;
}

/* To the nearest bf16, ties to even. A NaN is left alone: a carry could turn it into a number. */
INLINE vector round_to_bf16(vector a)
{
    words bits = (words)a;
    words rounded = (bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000;
    return choose((integers)(bits & 0x7fffffff) > 0x7f800000, a, (vector)rounded);
}

/* What dropout multiplies by, from the mask's i'th channel on: tn_dropout_keeps in every lane. */
INLINE vector dropout_factors(const cpu_mask *mask, size_t i)
{
    words x = (words)lane_numbers() * TN_DROPOUT_STEP;
    x = (x + (mask->channel + (uint32_t)i) * TN_DROPOUT_STEP) ^ mask->key;
    x = (x ^ (x >> 16)) * TN_DROPOUT_MIX1;
    x = (x ^ (x >> 15)) * TN_DROPOUT_MIX2;
    return choose((x ^ (x >> 16)) >= mask->threshold, splat(mask->scale), splat(0));
}

#endif
