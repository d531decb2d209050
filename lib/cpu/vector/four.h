/* What the instruction sets with four lanes have in common. */
#ifndef CPU_VECTOR_FOUR_H
#define CPU_VECTOR_FOUR_H

#define LANES 4

#include "cpu/vector/vector.h"

INLINE vector splat(float value)
{
    return (vector){value, value, value, value};
}

INLINE float sum_of_lanes(vector a)
{
    a += SHUFFLE(a, a, 2, 3, 0, 1);
    return a[0] + a[1];
}

INLINE float largest_lane(vector a)
{
    a = larger(a, SHUFFLE(a, a, 2, 3, 0, 1));
    return larger(a, SHUFFLE(a, a, 1, 0, 3, 2))[0];
}

INLINE vector from_bf16(halves a)
{
    return (vector)(__builtin_convertvector(a, words) << 16);
}

INLINE integers nibbles_of_group(const char *blocks)
{
    integers nibbles;
    memcpy(&nibbles, blocks + 2, sizeof nibbles);
    return nibbles;
}

INLINE halves scales_of_group(const char *blocks)
{
    uint16_t scale;
    memcpy(&scale, blocks, sizeof scale);
    return (halves){0} + scale;
}

INLINE void transpose(vector square[LANES])
{
    vector a = SHUFFLE(square[0], square[2], 0, 4, 1, 5);
    vector b = SHUFFLE(square[0], square[2], 2, 6, 3, 7);
    vector c = SHUFFLE(square[1], square[3], 0, 4, 1, 5);
    vector d = SHUFFLE(square[1], square[3], 2, 6, 3, 7);
    square[0] = SHUFFLE(a, c, 0, 4, 1, 5);
    square[1] = SHUFFLE(a, c, 2, 6, 3, 7);
    square[2] = SHUFFLE(b, d, 0, 4, 1, 5);
    square[3] = SHUFFLE(b, d, 2, 6, 3, 7);
}

INLINE vector load_part(const float *from, size_t count)
{
    return (vector){count > 0 ? from[0] : 0, count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0};
}

INLINE void store_part(float *to, vector a, size_t count)
{
    UNROLLED
    for (size_t i = 0; i < LANES - 1; i++)
        if (i < count)
            to[i] = a[i];
}

#endif
