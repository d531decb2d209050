/* GEMM in int8 with AVX2. vpmaddubsw adds two products of an unsigned and a signed byte, and
 * saturates at 32767. With a's sign moved to b, the most that it meets is 2 * 127 * 127. */
#define TILE_ROWS 4
#define TILE_VECTORS 2
#define UNSIGNED_A 0

#include "cpu/avx2/vector.h"

#include "cpu/vector/int8.h"

INLINE integers multiply_quads(integers a, integers b, integers sum)
{
    __m256i pairs =
        _mm256_maddubs_epi16(_mm256_abs_epi8((__m256i)a), _mm256_sign_epi8((__m256i)b, (__m256i)a));
    return multiply_pairs((integers)pairs, (integers)_mm256_set1_epi16(1), sum);
}

const cpu_int8_kernels cpu_avx2_int8_kernels = INT8_KERNELS;
