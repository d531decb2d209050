/* Any processor: the compiler's own vectors of 4 floats, which are SSE2 on x86-64. */
#define TILE_ROWS 4
#define TILE_VECTORS 2

#include "cpu/vector/four.h"
#include "cpu/vector/table.h"

INLINE vector fused(vector a, vector b, vector c)
{
    return a * b + c;
}

INLINE vector larger(vector a, vector b)
{
    return choose(a > b, a, b);
}

INLINE vector smaller(vector a, vector b)
{
    return choose(a < b, a, b);
}

INLINE vector square_root(vector a)
{
    return (vector){sqrtf(a[0]), sqrtf(a[1]), sqrtf(a[2]), sqrtf(a[3])};
}

/* The exponent's bias goes from 15 to 127. A subnormal f16 is a whole number of 2^-24. */
INLINE vector from_f16(halves a)
{
    words bits = __builtin_convertvector(a, words);
    integers size = (integers)(bits & 0x7fff);
    vector value = (vector)((size << 13) + ((127 - 15) << 23));
    value = choose(size < 0x400, __builtin_convertvector(size, vector) * 0x1p-24f, value);
    value = choose(size >= 0x7c00, (vector)(size << 13 | 0x7f800000), value);
    return (vector)((words)value | (bits & 0x8000) << 16);
}

const cpu_kernels cpu_portable_kernels = KERNELS;
