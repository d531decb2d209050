/* NEON on 64-bit Arm: 32 registers of 4 floats. */
#ifndef CPU_NEON_VECTOR_H
#define CPU_NEON_VECTOR_H

#include "cpu/vector/four.h"

#include <arm_neon.h>

INLINE vector fused(vector a, vector b, vector c)
{
    return vfmaq_f32(c, a, b);
}

INLINE vector larger(vector a, vector b)
{
    return vmaxq_f32(a, b);
}

INLINE vector smaller(vector a, vector b)
{
    return vminq_f32(a, b);
}

INLINE vector square_root(vector a)
{
    return vsqrtq_f32(a);
}

INLINE vector from_f16(halves a)
{
    return vcvt_f32_f16((float16x4_t)a);
}

INLINE integers cells_of_bytes(const char *bytes)
{
    return (integers)vmovl_s8(vld1_s8((const int8_t *)bytes));
}

INLINE integers multiply_pairs(integers a, integers b, integers sum)
{
    int16x8_t x = (int16x8_t)a, y = (int16x8_t)b;
    return sum + vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y));
}

#endif
