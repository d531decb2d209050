/* GEMV kernels: a few rows times a matrix of weights, as in decoding. Each weight is used so few
 * times that packing would not pay, so B is read in place.
 *
 * What counts is the order of reading. On two Zen 4 cores, a stream of rising addresses for each
 * was measured at 50 GB/s; four neighbouring lines side by side, at 22. */
#ifndef CPU_VECTOR_GEMV_H
#define CPU_VECTOR_GEMV_H

#include "cpu/vector/cells.h"

enum {
    GEMV_ROWS = 4,
    GEMV_LINES = LANES == 16 ? 2 : 1, /* taken together by several rows, if registers allow */
    GEMV_PREFETCH_BYTES = 1536,       /* bytes */
    GEMV_DEPTH = LANES * CELL_DEPTH,  /* numbers in a vector of cells */
};

/* Prefetches `bytes` of each of some lines that are read side by side, and have got `done` bytes
 * along. It goes in the order of the addresses, which may lie past the end of the matrix. */
INLINE void gemv_prefetch(const char *first, size_t line_bytes, size_t lines, size_t done,
                          size_t bytes)
{
    const char *ahead = first + (lines - 1) * line_bytes + lines * done + GEMV_PREFETCH_BYTES;
    UNROLLED
    for (size_t byte = 0; byte < lines * bytes; byte += 64)
        __builtin_prefetch(ahead + byte);
}

typedef vector gemv_sums[GEMV_ROWS][GEMV_LINES];

/* Adds the products of one vector of cells, which begins at depth k. */
INLINE void gemv_cells(const cpu_gemm_args *gemm, source b, cpu_tile tile, size_t k, size_t depth,
                       gemv_sums sums)
{
    const float *a = (const float *)gemm->a.data + k / CELL_DEPTH;
    UNROLLED
    for (size_t j = 0; j < tile.columns; j++) {
        vector weights = cells_k_major(b, (tile.column + j) * b.stride + k, depth);
        UNROLLED
        for (size_t i = 0; i < tile.rows; i++) {
            vector x = load(a + (tile.row + i) * gemm->a.stride, tn_divide_up(depth, CELL_DEPTH));
            sums[i][j] = multiply_cells(x, weights, sums[i][j]);
        }
    }
}

/* A tile of c, whose size is a constant. An element's bits do not depend on that size. Two
 * accumulators alternate, so that neither waits for its last addition. */
INLINE void gemv_tile(const cpu_gemm_args *gemm, source b, cpu_tile tile)
{
    size_t size = tn_dtype_size(b.dtype), k = 0;
    const char *first = (const char *)b.data + tile.column * b.stride * size;
    gemv_sums even = {0}, odd = {0};
    for (; k + 2 * GEMV_DEPTH <= gemm->k; k += 2 * GEMV_DEPTH) {
        gemv_prefetch(first, b.stride * size, tile.columns, k * size, 2 * GEMV_DEPTH * size);
        gemv_cells(gemm, b, tile, k, GEMV_DEPTH, even);
        gemv_cells(gemm, b, tile, k + GEMV_DEPTH, GEMV_DEPTH, odd);
    }
    for (; k < gemm->k; k += GEMV_DEPTH)
        gemv_cells(gemm, b, tile, k, gemm->k - k, even);
    UNROLLED
    for (size_t i = 0; i < tile.rows; i++) {
        float *c = gemm->c + (tile.row + i) * gemm->stride + tile.column;
        UNROLLED
        for (size_t j = 0; j < tile.columns; j++)
            c[j] = sum_of_lanes(even[i][j] + odd[i][j]) + (gemm->accumulate ? c[j] : 0);
    }
}

INLINE void gemv_lines(const cpu_gemm_args *gemm, tn_dtype dtype, bool round)
{
    source b = {gemm->b.data, gemm->b.stride, dtype, round};
    size_t rows = gemm->m, column = 0, row;
    for (; rows > 1 && column + GEMV_LINES <= gemm->n; column += GEMV_LINES) {
        for (row = 0; row + GEMV_ROWS <= rows; row += GEMV_ROWS)
            gemv_tile(gemm, b, (cpu_tile){row, GEMV_ROWS, column, GEMV_LINES});
        for (; row < rows; row++)
            gemv_tile(gemm, b, (cpu_tile){row, 1, column, GEMV_LINES});
    }
    for (; column < gemm->n; column++)
        for (row = 0; row < rows; row++)
            gemv_tile(gemm, b, (cpu_tile){row, 1, column, 1});
}

/* A is CPU_CELLS. B is CPU_K_MAJOR, to be rounded to bf16 if asked. */
static inline void gemv(const cpu_gemm_args *gemm, bool round)
{
    round = round && CELL_DEPTH == 1; /* making a cell of two rounds them anyway */
    if (gemm->b.dtype == TN_BF16)
        gemv_lines(gemm, TN_BF16, false);
    else if (gemm->b.dtype == TN_F16)
        gemv_lines(gemm, TN_F16, round);
    else
        gemv_lines(gemm, TN_F32, round);
}

#endif
