/* AVX-512: 32 registers of 16 floats.
 *
 * A panel of 32 lines divides the usual widths and head sizes. Each GEMM kernel has its own
 * tile. */
#ifndef CPU_AVX512_VECTOR_H
#define CPU_AVX512_VECTOR_H

#define LANES 16
#define PANEL_VECTORS 2

#include "cpu/vector/vector.h"

#include <immintrin.h>

INLINE vector splat(float value)
{
    return _mm512_set1_ps(value);
}

INLINE vector fused(vector a, vector b, vector c)
{
    return _mm512_fmadd_ps(a, b, c);
}

INLINE vector larger(vector a, vector b)
{
    return _mm512_max_ps(a, b);
}

INLINE vector smaller(vector a, vector b)
{
    return _mm512_min_ps(a, b);
}

INLINE vector square_root(vector a)
{
    return _mm512_sqrt_ps(a);
}

INLINE float sum_of_lanes(vector a)
{
    return _mm512_reduce_add_ps(a);
}

INLINE float largest_lane(vector a)
{
    return _mm512_reduce_max_ps(a);
}

INLINE vector from_f16(halves a)
{
    return _mm512_cvtph_ps((__m256i)a);
}

INLINE vector from_bf16(halves a)
{
    return (vector)((words)_mm512_cvtepu16_epi32((__m256i)a) << 16);
}

INLINE integers cells_of_bytes(const char *bytes)
{
    __m256i narrow;
    memcpy(&narrow, bytes, sizeof narrow);
    return (integers)_mm512_cvtepi8_epi16(narrow);
}

/* The low four bits of 16 bytes and then the high four, each less 8. The table is indexed by five
 * bits, so it repeats. */
INLINE integers cells_of_nibbles(const char *bytes, size_t part)
{
    (void)part;
    int16_t table
        __attribute__((vector_size(64))) = {-8, -7, -6, -5, -4, -3, -2, -1, 0, 1, 2, 3, 4, 5, 6, 7,
                                            -8, -7, -6, -5, -4, -3, -2, -1, 0, 1, 2, 3, 4, 5, 6, 7};
    __m128i once;
    memcpy(&once, bytes, sizeof once);
    words twice = (words)_mm512_cvtepi8_epi16(_mm256_broadcastsi128_si256(once));
    words shifts = {0, 0, 0, 0, 0, 0, 0, 0, 4, 4, 4, 4, 4, 4, 4, 4};
    return (integers)_mm512_permutexvar_epi16((__m512i)(twice >> shifts), (__m512i)table);
}

/* They start at bytes 2, 20, 38 and 56: on whole lanes of a load from byte 2, or of one from 8. */
INLINE integers nibbles_of_group(const char *blocks)
{
    integers even, odd;
    memcpy(&even, blocks + 2, sizeof even);
    memcpy(&odd, blocks + 8, sizeof odd);
    return SHUFFLE(even, odd, 0, 1, 2, 3, 19, 20, 21, 22, 9, 10, 11, 12, 28, 29, 30, 31);
}

INLINE halves scales_of_group(const char *blocks)
{
    uint16_t places
        __attribute__((vector_size(64))) = {0, 0, 0, 0, 9, 9, 9, 9, 18, 18, 18, 18, 27, 27, 27, 27};
    __m512i all;
    halves scales;
    memcpy(&all, blocks, sizeof all);
    all = _mm512_permutexvar_epi16((__m512i)places, all);
    memcpy(&scales, &all, sizeof scales);
    return scales;
}

/* A perfect shuffle of the 256 elements rotates the 8 bits of their index by one. Four of them
 * exchange the row's bits with the column's. */
INLINE void transpose(vector square[LANES])
{
    UNROLLED
    for (size_t pass = 0; pass < 4; pass++) {
        vector next[LANES];
        UNROLLED
        for (size_t i = 0; i < LANES / 2; i++) {
            vector a = square[i], b = square[i + LANES / 2];
            next[2 * i] = SHUFFLE(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
            next[2 * i + 1] =
                SHUFFLE(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
        }
        UNROLLED
        for (size_t i = 0; i < LANES; i++)
            square[i] = next[i];
    }
}

/* What cells_of_bytes for each of 16 lines, and then transpose, would give, with 32 shuffles in
 * place of 80: the bytes are transposed four at a time, and only then widened. Three passes that
 * part even elements from odd rotate the three bits of a quad's place in its line to the top. */
#define HAS_TRANSPOSED_CELLS
INLINE void transposed_cells_of_bytes(vector square[LANES], const char *const lines[LANES],
                                      size_t offset)
{
    typedef int16_t pairs __attribute__((vector_size(64)));
    typedef uint16_t unsigned_pairs __attribute__((vector_size(64)));
    integers quads[LANES / 2];
    UNROLLED
    for (size_t i = 0; i < LANES / 2; i++) {
        __m256i low, high;
        memcpy(&low, lines[2 * i] + offset, sizeof low);
        memcpy(&high, lines[2 * i + 1] + offset, sizeof high);
        quads[i] = (integers)_mm512_inserti64x4(_mm512_castsi256_si512(low), high, 1);
    }
    UNROLLED
    for (size_t pass = 0; pass < 3; pass++) {
        integers next[LANES / 2];
        UNROLLED
        for (size_t i = 0; i < LANES / 4; i++) {
            integers a = quads[2 * i], b = quads[2 * i + 1];
            next[i] = SHUFFLE(a, b, 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
            next[i + LANES / 4] =
                SHUFFLE(a, b, 1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31);
        }
        UNROLLED
        for (size_t i = 0; i < LANES / 2; i++)
            quads[i] = next[i];
    }
    /* In the order 0, 2, 1, 3, a quad's first cell is in the low bytes and its second in the high.
     */
    words order = {0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3};
    order = order * 0x04040404 + 0x03010200;
    UNROLLED
    for (size_t i = 0; i < LANES / 2; i++) {
        pairs both = (pairs)_mm512_shuffle_epi8((__m512i)quads[i], (__m512i)order);
        square[2 * i] = (vector)((pairs)((unsigned_pairs)both << 8) >> 8);
        square[2 * i + 1] = (vector)(both >> 8);
    }
}

INLINE vector load_part(const float *from, size_t count)
{
    return _mm512_maskz_loadu_ps((__mmask16)((1u << count) - 1), from);
}

INLINE void store_part(float *to, vector a, size_t count)
{
    _mm512_mask_storeu_ps(to, (__mmask16)((1u << count) - 1), a);
}

#endif
