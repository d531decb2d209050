/* GEMM in int8 with NEON's sdot, which multiplies signed bytes. */
#define TILE_ROWS 6
#define TILE_VECTORS 4
#define UNSIGNED_A 0

#include "cpu/neon/vector.h"

#include "cpu/vector/int8.h"

INLINE integers multiply_quads(integers a, integers b, integers sum)
{
    return vdotq_s32(sum, (int8x16_t)b, (int8x16_t)a);
}

const cpu_int8_kernels cpu_neon_dotprod_int8_kernels = INT8_KERNELS;
