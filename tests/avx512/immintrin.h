/* Stands in for the compiler's <immintrin.h>, so that the AVX-512 kernels run on any x86-64.
 *
 * SIMDe supplies what it has. The rest follow the pseudocode of Intel's manual, a lane at a time,
 * and touch no memory that the instruction would not. */
#ifndef AVX512_IMMINTRIN_H
#define AVX512_IMMINTRIN_H

#include <math.h>
#include <simde/x86/avx512/cast.h>
#include <simde/x86/avx512/dpbf16.h>
#include <simde/x86/avx512/fmadd.h>
#include <simde/x86/avx512/max.h>
#include <simde/x86/avx512/min.h>
#include <simde/x86/avx512/permutexvar.h>
#include <simde/x86/avx512/set1.h>
#include <simde/x86/avx512/shuffle.h>
#include <simde/x86/avx512/sqrt.h>

#include "base/dtype.h"

/* NOLINTBEGIN(bugprone-reserved-identifier): these are the names being stood in for. */
#define __m128i simde__m128i
#define __m256i simde__m256i
#define __m512i simde__m512i
#define __m512bh simde__m512bh
#define __mmask16 simde__mmask16
#define _mm256_broadcastsi128_si256 simde_mm256_broadcastsi128_si256
#define _mm512_castsi256_si512 simde_mm512_castsi256_si512
#define _mm512_dpbf16_ps simde_mm512_dpbf16_ps
#define _mm512_fmadd_ps simde_mm512_fmadd_ps
#define _mm512_max_ps simde_mm512_max_ps
#define _mm512_min_ps simde_mm512_min_ps
#define _mm512_permutexvar_epi16 simde_mm512_permutexvar_epi16
#define _mm512_set1_ps simde_mm512_set1_ps
#define _mm512_shuffle_epi8 simde_mm512_shuffle_epi8
#define _mm512_sqrt_ps simde_mm512_sqrt_ps

#define STAND_IN static __attribute__((noinline, unused))

STAND_IN float _mm512_reduce_add_ps(simde__m512 a)
{
    for (int half = 8; half > 0; half /= 2)
        for (int i = 0; i < half; i++)
            a[i] += a[half + i];
    return a[0];
}

STAND_IN float _mm512_reduce_max_ps(simde__m512 a)
{
    for (int half = 8; half > 0; half /= 2)
        for (int i = 0; i < half; i++)
            a[i] = a[i] > a[half + i] ? a[i] : a[half + i];
    return a[0];
}

/* A subnormal f16 is converted even when subnormal floats are being flushed. */
STAND_IN simde__m512 _mm512_cvtph_ps(simde__m256i a)
{
    simde__m256i_private from = simde__m256i_to_private(a);
    simde__m512 result = {0};
    for (int i = 0; i < 16; i++) {
        float subnormal = (float)(from.u16[i] & 0x3ff) * (from.u16[i] >> 15 ? -0x1p-24f : 0x1p-24f);
        result[i] = from.u16[i] & 0x7c00 ? tn_f16_to_float(from.u16[i]) : subnormal;
    }
    return result;
}

STAND_IN simde__m512i _mm512_cvtepu16_epi32(simde__m256i a)
{
    simde__m256i_private from = simde__m256i_to_private(a);
    simde__m512i_private result;
    for (int i = 0; i < 16; i++)
        result.u32[i] = from.u16[i];
    return simde__m512i_from_private(result);
}

STAND_IN simde__m512i _mm512_cvtepi8_epi16(simde__m256i a)
{
    simde__m256i_private from = simde__m256i_to_private(a);
    simde__m512i_private result;
    for (int i = 0; i < 32; i++)
        result.i16[i] = (int16_t)from.i8[i];
    return simde__m512i_from_private(result);
}

STAND_IN simde__m512i _mm512_dpwssd_epi32(simde__m512i sum, simde__m512i a, simde__m512i b)
{
    simde__m512i_private x = simde__m512i_to_private(a), y = simde__m512i_to_private(b);
    simde__m512i_private result = simde__m512i_to_private(sum);
    for (int i = 0; i < 32; i++)
        result.u32[i / 2] += (uint32_t)(x.i16[i] * y.i16[i]);
    return simde__m512i_from_private(result);
}

STAND_IN simde__m512i _mm512_dpbusd_epi32(simde__m512i sum, simde__m512i a, simde__m512i b)
{
    simde__m512i_private x = simde__m512i_to_private(a), y = simde__m512i_to_private(b);
    simde__m512i_private result = simde__m512i_to_private(sum);
    for (int i = 0; i < 64; i++)
        result.u32[i / 4] += (uint32_t)(x.u8[i] * y.i8[i]);
    return simde__m512i_from_private(result);
}

STAND_IN simde__m512i _mm512_madd_epi16(simde__m512i a, simde__m512i b)
{
    return _mm512_dpwssd_epi32((simde__m512i){0}, a, b);
}

STAND_IN simde__m512i _mm512_inserti64x4(simde__m512i a, simde__m256i half, int which)
{
    for (int i = 0; i < 4; i++)
        a[4 * which + i] = half[i];
    return a;
}

STAND_IN simde__m512 _mm512_maskz_loadu_ps(simde__mmask16 mask, const float *from)
{
    simde__m512 result = {0};
    for (int i = 0; i < 16; i++)
        if (mask >> i & 1)
            result[i] = from[i];
    return result;
}

STAND_IN void _mm512_mask_storeu_ps(float *to, simde__mmask16 mask, simde__m512 a)
{
    for (int i = 0; i < 16; i++)
        if (mask >> i & 1)
            to[i] = a[i];
}

/* The second argument fills the low half. Subnormal numbers become zero. */
STAND_IN simde__m512bh _mm512_cvtne2ps_pbh(simde__m512 high, simde__m512 low)
{
    simde__m512bh_private result;
    for (int i = 0; i < 32; i++) {
        float value = i < 16 ? low[i] : high[i - 16];
        result.u16[i] =
            tn_float_to_bf16(fpclassify(value) == FP_SUBNORMAL ? copysignf(0, value) : value);
    }
    return simde__m512bh_from_private(result);
}
/* NOLINTEND(bugprone-reserved-identifier) */

#endif
