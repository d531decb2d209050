/* AVX2 with FMA and F16C: 16 registers of 8 floats. */
#ifndef CPU_AVX2_VECTOR_H
#define CPU_AVX2_VECTOR_H

#define LANES 8

#include "cpu/vector/vector.h"

#include <immintrin.h>

INLINE vector splat(float value)
{
    return _mm256_set1_ps(value);
}

INLINE vector fused(vector a, vector b, vector c)
{
    return _mm256_fmadd_ps(a, b, c);
}

INLINE vector larger(vector a, vector b)
{
    return _mm256_max_ps(a, b);
}

INLINE vector smaller(vector a, vector b)
{
    return _mm256_min_ps(a, b);
}

INLINE vector square_root(vector a)
{
    return _mm256_sqrt_ps(a);
}

INLINE float sum_of_lanes(vector a)
{
    __m128 four = _mm256_castps256_ps128(a) + _mm256_extractf128_ps(a, 1);
    __m128 two = four + _mm_movehl_ps(four, four);
    return two[0] + two[1];
}

INLINE float largest_lane(vector a)
{
    __m128 four = _mm_max_ps(_mm256_castps256_ps128(a), _mm256_extractf128_ps(a, 1));
    __m128 two = _mm_max_ps(four, _mm_movehl_ps(four, four));
    return _mm_max_ps(two, _mm_movehdup_ps(two))[0];
}

INLINE vector from_f16(halves a)
{
    return _mm256_cvtph_ps((__m128i)a);
}

INLINE vector from_bf16(halves a)
{
    return (vector)((words)_mm256_cvtepu16_epi32((__m128i)a) << 16);
}

INLINE integers cells_of_bytes(const char *bytes)
{
    return (integers)_mm256_cvtepi8_epi16(_mm_loadu_si128((const __m128i_u *)bytes));
}

INLINE integers nibbles_of_group(const char *blocks)
{
    return (integers)_mm256_loadu2_m128i((const __m128i_u *)(blocks + 20),
                                         (const __m128i_u *)(blocks + 2));
}

/* The second scale is element 1 of a load from byte 16, so one blend brings the two together. */
INLINE halves scales_of_group(const char *blocks)
{
    __m128i both = _mm_blend_epi16(_mm_loadu_si128((const __m128i_u *)blocks),
                                   _mm_loadu_si128((const __m128i_u *)(blocks + 16)), 2);
    return (halves)_mm_shuffle_epi8(both, _mm_set_epi64x(0x0302030203020302, 0x0100010001000100));
}

INLINE integers multiply_pairs(integers a, integers b, integers sum)
{
    return sum + (integers)_mm256_madd_epi16((__m256i)a, (__m256i)b);
}

/* Shuffles within each half of a register are the cheap ones, so the four 4 x 4 quarters are
 * transposed where they are, and two of them then change places. */
INLINE void transpose(vector square[LANES])
{
    vector pairs[LANES], quarters[LANES];
    UNROLLED
    for (size_t i = 0; i < LANES; i += 2) {
        pairs[i] = SHUFFLE(square[i], square[i + 1], 0, 8, 1, 9, 4, 12, 5, 13);
        pairs[i + 1] = SHUFFLE(square[i], square[i + 1], 2, 10, 3, 11, 6, 14, 7, 15);
    }
    UNROLLED
    for (size_t i = 0; i < LANES; i += 2) {
        size_t from = i / 4 * 4 + i / 2 % 2;
        quarters[i] = SHUFFLE(pairs[from], pairs[from + 2], 0, 1, 8, 9, 4, 5, 12, 13);
        quarters[i + 1] = SHUFFLE(pairs[from], pairs[from + 2], 2, 3, 10, 11, 6, 7, 14, 15);
    }
    UNROLLED
    for (size_t i = 0; i < 4; i++) {
        square[i] = SHUFFLE(quarters[i], quarters[i + 4], 0, 1, 2, 3, 8, 9, 10, 11);
        square[i + 4] = SHUFFLE(quarters[i], quarters[i + 4], 4, 5, 6, 7, 12, 13, 14, 15);
    }
}

INLINE vector load_part(const float *from, size_t count)
{
    return _mm256_maskload_ps(from, (__m256i)(lane_numbers() < (int32_t)count));
}

INLINE void store_part(float *to, vector a, size_t count)
{
    _mm256_maskstore_ps(to, (__m256i)(lane_numbers() < (int32_t)count), a);
}

#endif
