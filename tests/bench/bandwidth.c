/* bandwidth THREADS: prints the bytes a second at which so many threads can read memory. It is the
 * best of several passes, with prefetching and without, that use a byte from each cache line. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    BYTES = 256 << 20,
    HUGE_PAGE = 2 << 20,
    LINE = 64,
    PASSES = 4,
};

static double pass(const char *memory, size_t ahead, int threads)
{
    double start = omp_get_wtime();
    size_t sum = 0;
#pragma omp parallel for num_threads(threads) schedule(static) reduction(+ : sum)
    for (size_t i = 0; i < BYTES; i += 4 * LINE) {
        const char *lines = memory + i;
        sum += (size_t)(lines[0] + lines[LINE] + lines[2 * LINE] + lines[3 * LINE]);
        if (ahead) {
#pragma GCC unroll 4
            for (size_t j = 0; j < 4; j++)
                __builtin_prefetch(lines + j * LINE + ahead);
        }
    }
    return (double)(sum * LINE) / (omp_get_wtime() - start);
}

int main(int argc, char **argv)
{
    char *memory = aligned_alloc(HUGE_PAGE, BYTES + HUGE_PAGE);
    if (argc != 2 || !memory)
        return 1;
    madvise(memory, BYTES, MADV_HUGEPAGE);
    memset(memory, 1, BYTES);
    double best = 0;
    for (size_t ahead = 0; ahead <= 4096; ahead += 2048) {
        for (int i = 0; i < PASSES; i++) {
            double rate = pass(memory, ahead, atoi(argv[1]));
            best = rate > best ? rate : best;
        }
    }
    printf("%.0f\n", best);
    return 0;
}
