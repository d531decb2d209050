/* The kernels for AVX-512.
 *
 * With two multipliers of full width, loads are the limit. A tile of 6 x 64 spans two panels and
 * needs only 10 loads for 24 multiplications. */
#define TILE_ROWS 6
#define TILE_VECTORS 4

#include "cpu/avx512/vector.h"

#include "cpu/vector/table.h"

INLINE integers multiply_pairs(integers a, integers b, integers sum)
{
    return sum + (integers)_mm512_madd_epi16((__m512i)a, (__m512i)b);
}

const cpu_kernels cpu_avx512_kernels = KERNELS;
