/* GEMM in int8 with AVX-512 VNNI, whose vpdpbusd multiplies unsigned bytes by signed ones. */
#define TILE_ROWS 6
#define TILE_VECTORS 4
#define UNSIGNED_A 1

#include "cpu/avx512/vector.h"

#include "cpu/vector/int8.h"

INLINE integers multiply_quads(integers a, integers b, integers sum)
{
    return (integers)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)a, (__m512i)b);
}

const cpu_int8_kernels cpu_avx512_vnni_int8_kernels = INT8_KERNELS;
