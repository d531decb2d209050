/* bandwidth THREADS: prints the bytes a second at which so many threads can read memory. It is the
 * best of several passes that use a byte from each cache line: with prefetching and without, and
 * with each thread reading one stream of rising addresses or eight. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    BYTES = 256 << 20,
    HUGE_PAGE = 2 << 20,
    LINE = 64,
    PASSES = 2,
    STRETCH = 1 << 20, /* that one thread reads at a time */
    PIECES = 8,        /* of a stretch */
};

/* The pieces of a stretch are read side by side, or in the order of the addresses. */
static double pass(const char *memory, int streams, size_t ahead, int threads)
{
    size_t apart = streams == 1 ? LINE : STRETCH / PIECES - LINE;
    size_t step = streams == 1 ? PIECES * LINE : LINE;
    double start = omp_get_wtime();
    size_t sum = 0;
#pragma omp parallel for num_threads(threads) schedule(static) reduction(+ : sum)
    for (size_t first = 0; first < BYTES; first += STRETCH) {
        for (size_t i = 0; i < STRETCH / PIECES / LINE - 1; i++) {
#pragma GCC unroll 8
            for (size_t j = 0; j < PIECES; j++) {
                const char *line = memory + first + i * step + j * apart;
                sum += (size_t)*line;
                __builtin_prefetch(line + ahead);
            }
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
    static const size_t distances[] = {0, 512, 2048, 4096};
    for (size_t i = 0; i < sizeof distances / sizeof *distances; i++) {
        for (int j = 0; j < 2 * PASSES; j++) {
            double rate = pass(memory, j % 2 ? PIECES : 1, distances[i], atoi(argv[1]));
            best = rate > best ? rate : best;
        }
    }
    printf("%.0f\n", best);
    return 0;
}
