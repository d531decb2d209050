/* peak THREADS fp32|bf16: prints the operations a second of so many threads that multiply and add
 * in registers, the best of several passes. It must be compiled for the processor. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef __AVX512BF16__
#include <immintrin.h>
#endif

#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX__)
#define LANES 8
#else
#define LANES 4
#endif

enum {
    SUMS = 12, /* enough to hide each one's latency */
    STEPS = 1 << 22,
    PASSES = 10,
};

typedef float vector __attribute__((vector_size(LANES * sizeof(float))));

static volatile float seed = 0.5f, result;

/* `depth`, a constant, is the products that an instruction adds to each lane. */
static inline __attribute__((always_inline)) void multiply(int depth)
{
    vector sums[SUMS], factor = (vector){0} + seed;
    for (int i = 0; i < SUMS; i++)
        sums[i] = (vector){0} + seed;
    for (int step = 0; step < STEPS; step++) {
#pragma GCC unroll 16
        for (int i = 0; i < SUMS; i++) {
            if (depth == 1)
                sums[i] = sums[i] * factor + factor;
#ifdef __AVX512BF16__
            else
                sums[i] = _mm512_dpbf16_ps(sums[i], (__m512bh)factor, (__m512bh)factor);
#endif
        }
    }
    for (int i = 0; i < SUMS; i++)
        for (int lane = 0; lane < LANES; lane++)
            result += sums[i][lane];
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    int threads = atoi(argv[1]), depth = 1;
#ifdef __AVX512BF16__
    depth = strcmp(argv[2], "bf16") == 0 ? 2 : 1;
#endif
    double best = 0;
    for (int pass = 0; pass < PASSES; pass++) {
        double start = omp_get_wtime();
#pragma omp parallel num_threads(threads)
        depth == 1 ? multiply(1) : multiply(2);
        double rate = 2.0 * threads * STEPS * SUMS * LANES * depth / (omp_get_wtime() - start);
        best = rate > best ? rate : best;
    }
    printf("%.0f\n", best);
    return 0;
}
