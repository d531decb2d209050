/* Comes before the AVX-VNNI kernels, so that they run on any processor with AVX2. */
#ifndef AVX512_AVX_VNNI_H
#define AVX512_AVX_VNNI_H

#include <immintrin.h>

static __attribute__((noinline, unused)) __m256i emulated_dpbusd(__m256i sum, __m256i a, __m256i b)
{
    typedef unsigned char unsigned_bytes __attribute__((vector_size(32)));
    typedef signed char signed_bytes __attribute__((vector_size(32)));
    typedef unsigned sums __attribute__((vector_size(32)));
    sums result = (sums)sum;
    for (int i = 0; i < 32; i++)
        result[i / 4] += (unsigned)(((unsigned_bytes)a)[i] * ((signed_bytes)b)[i]);
    return (__m256i)result;
}

#undef _mm256_dpbusd_epi32
/* NOLINTNEXTLINE(bugprone-reserved-identifier): this is the name being stood in for. */
#define _mm256_dpbusd_epi32 emulated_dpbusd

#endif
