/* Any processor: the compiler's own vectors of 4 floats, which are SSE2 on x86-64. */
#ifndef CPU_PORTABLE_VECTOR_H
#define CPU_PORTABLE_VECTOR_H

#include "cpu/vector/four.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

INLINE vector fused(vector a, vector b, vector c)
{
    return a * b + c;
}

INLINE vector larger(vector a, vector b)
{
    return choose(a > b, a, b);
}

INLINE vector smaller(vector a, vector b)
{
    return choose(a < b, a, b);
}

INLINE vector square_root(vector a)
{
    return (vector){sqrtf(a[0]), sqrtf(a[1]), sqrtf(a[2]), sqrtf(a[3])};
}

/* The exponent's bias goes from 15 to 127. A subnormal f16 is a whole number of 2^-24. */
INLINE vector from_f16(halves a)
{
    words bits = __builtin_convertvector(a, words);
    integers size = (integers)(bits & 0x7fff);
    vector value = (vector)((size << 13) + ((127 - 15) << 23));
    value = choose(size < 0x400, __builtin_convertvector(size, vector) * 0x1p-24f, value);
    value = choose(size >= 0x7c00, (vector)(size << 13 | 0x7f800000), value);
    return (vector)((words)value | (bits & 0x8000) << 16);
}

INLINE integers cells_of_bytes(const char *bytes)
{
    int8_t narrow __attribute__((vector_size(2 * LANES)));
    int16_t wide __attribute__((vector_size(4 * LANES)));
    memcpy(&narrow, bytes, sizeof narrow);
    wide = __builtin_convertvector(narrow, __typeof__(wide));
    return (integers)wide;
}

INLINE integers multiply_pairs(integers a, integers b, integers sum)
{
#ifdef __SSE2__
    return sum + (integers)_mm_madd_epi16((__m128i)a, (__m128i)b);
#else
    integers low_a = (integers)((words)a << 16) >> 16, low_b = (integers)((words)b << 16) >> 16;
    return sum + low_a * low_b + (a >> 16) * (b >> 16);
#endif
}

#endif
