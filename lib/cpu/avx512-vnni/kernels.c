/* The kernels for quantized weights under AVX-512 with VNNI, whose vpdpwssd adds the products of
 * two pairs of 16-bit integers to a 32-bit sum. */
#define TILE_VECTORS 2 /* for the shared headers: there is no float GEMM here */

#include "cpu/avx512/vector.h"

#include "cpu/vector/quantized_table.h"

INLINE integers multiply_pairs(integers a, integers b, integers sum)
{
    return (integers)_mm512_dpwssd_epi32((__m512i)sum, (__m512i)a, (__m512i)b);
}

const cpu_quantized_kernels cpu_avx512_vnni_kernels = QUANTIZED_KERNELS;
