/* The GEMM kernels for AVX-512 with bf16 instructions. A cell is two bf16, the first in K in its
 * low half, and vdpbf16ps adds both of their products to an fp32 sum. */
#define CELL_DEPTH 2

/* The instruction takes longer than its loads, so a tile of 8 x 32 is enough to keep it busy. */
#define TILE_ROWS 8
#define TILE_VECTORS 2

#include "cpu/avx512/vector.h"

#include "cpu/vector/microkernel.h"

/* Rounds the 16 floats of `first` and then the 16 of `second` to 32 bf16. */
INLINE __m512i narrow(vector first, vector second)
{
    return (__m512i)_mm512_cvtne2ps_pbh(second, first);
}

INLINE vector cells_k_major(source from, size_t index, size_t depth)
{
    if (from.dtype == TN_BF16 && depth >= 2 * LANES) {
        vector cells;
        memcpy(&cells, (const uint16_t *)from.data + index, sizeof cells);
        return cells;
    }
    vector first = load_numbers(from.data, from.dtype, index, depth), second = splat(0);
    if (depth > LANES)
        second = load_numbers(from.data, from.dtype, index + LANES, depth - LANES);
    return (vector)narrow(first, second);
}

/* Cell i takes halves i and 16 + i. */
INLINE vector pair_up(__m512i numbers)
{
    integers order = lane_numbers() | (lane_numbers() + LANES) << 16;
    return (vector)_mm512_permutexvar_epi16((__m512i)order, numbers);
}

INLINE vector cells_mn_major(source from, size_t index, size_t lines, size_t depth)
{
    if (from.dtype == TN_BF16 && lines >= LANES && depth > 1) {
        const uint16_t *first = (const uint16_t *)from.data + index;
        __m256i low, high;
        memcpy(&low, first, sizeof low);
        memcpy(&high, first + from.stride, sizeof high);
        return pair_up(_mm512_inserti64x4(_mm512_castsi256_si512(low), high, 1));
    }
    vector first = load_numbers(from.data, from.dtype, index, lines), second = splat(0);
    if (depth > 1)
        second = load_numbers(from.data, from.dtype, index + from.stride, lines);
    if (from.dtype == TN_BF16)
        return (vector)((words)first >> 16 | (words)second);
    return pair_up(narrow(first, second));
}

INLINE vector multiply_cells(vector a, vector b, vector sum)
{
    return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b);
}

const cpu_gemm_kernels cpu_avx512_bf16_gemm_kernels = GEMM_KERNELS;
