/* The kernels for AVX-512. */
#include "cpu/avx512/vector.h"

#include "cpu/vector/table.h"

INLINE integers multiply_pairs(integers a, integers b, integers sum)
{
    return sum + (integers)_mm512_madd_epi16((__m512i)a, (__m512i)b);
}

const cpu_kernels cpu_avx512_kernels = KERNELS;
