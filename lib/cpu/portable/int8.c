/* GEMM in int8 on any processor: the even and the odd bytes are each widened to 16 bits. */
#define TILE_ROWS 2
#define TILE_VECTORS 4
#define UNSIGNED_A 0

#include "cpu/portable/vector.h"

#include "cpu/vector/int8.h"

INLINE integers multiply_quads(integers a, integers b, integers sum)
{
    typedef int16_t pairs __attribute__((vector_size(4 * LANES)));
    sum = multiply_pairs((integers)((pairs)a >> 8), (integers)((pairs)b >> 8), sum);
    pairs even_a = (pairs)((words)a << 8) >> 8, even_b = (pairs)((words)b << 8) >> 8;
    return multiply_pairs((integers)even_a, (integers)even_b, sum);
}

const cpu_int8_kernels cpu_portable_int8_kernels = INT8_KERNELS;
