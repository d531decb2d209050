/* GEMM in int8 with AVX-VNNI: vpdpbusd on the 16 registers of AVX2. */
#define TILE_ROWS 6
#define TILE_VECTORS 2
#define UNSIGNED_A 1

#include "cpu/avx2/vector.h"

#include "cpu/vector/int8.h"

INLINE integers multiply_quads(integers a, integers b, integers sum)
{
    return (integers)_mm256_dpbusd_epi32((__m256i)sum, (__m256i)a, (__m256i)b);
}

const cpu_int8_kernels cpu_avx_vnni_int8_kernels = INT8_KERNELS;
