/* Products of a few rows with a matrix of weights, as in decoding. Each weight is used so few times
 * that packing would not repay itself, so the lines are read where they lie.
 *
 * What counts is the order of reading. On two Zen 4 cores, a stream of rising addresses for each
 * was measured at 50 GB/s; four neighbouring lines side by side, at 22. */
#ifndef CPU_VECTOR_GEMV_H
#define CPU_VECTOR_GEMV_H

#include "cpu/vector/cells.h"

enum {
    STREAM_ROWS = 4,
    STREAM_LINES = LANES == 16 ? 2 : 1, /* taken together by several rows, if registers allow */
    STREAM_AHEAD = 1536,                /* bytes */
    STREAM_DEPTH = LANES * CELL_DEPTH,  /* numbers in a vector of cells */
};

/* Asks for `bytes` of each of some lines that are read side by side, and have got `done` bytes
 * along. It asks in the order of the addresses, which may lie past the end of the matrix. */
INLINE void stream_ahead(const char *first, size_t line_bytes, size_t lines, size_t done,
                         size_t bytes)
{
    const char *ahead = first + (lines - 1) * line_bytes + lines * done + STREAM_AHEAD;
    UNROLLED
    for (size_t byte = 0; byte < lines * bytes; byte += 64)
        __builtin_prefetch(ahead + byte);
}

typedef vector stream_sums[STREAM_ROWS][STREAM_LINES];

/* Adds the products of one vector of cells, which begins at depth k. */
INLINE void stream_cells(const cpu_gemm_args *product, source right, cpu_tile tile, size_t k,
                         size_t depth, stream_sums sums)
{
    const float *left = (const float *)product->left.data + k / CELL_DEPTH;
    UNROLLED
    for (size_t j = 0; j < tile.columns; j++) {
        vector weights = cells_along(right, (tile.column + j) * right.stride + k, depth);
        UNROLLED
        for (size_t i = 0; i < tile.rows; i++) {
            vector x =
                load(left + (tile.row + i) * product->left.stride, tn_divide_up(depth, CELL_DEPTH));
            sums[i][j] = multiply_cells(x, weights, sums[i][j]);
        }
    }
}

/* A tile of c, whose size is a constant. An element's bits do not depend on that size. Two sums
 * take turns, so that neither waits for its last addition. */
INLINE void stream_tile(const cpu_gemm_args *product, source right, cpu_tile tile)
{
    size_t size = tn_dtype_size(right.dtype), k = 0;
    const char *first = (const char *)right.data + tile.column * right.stride * size;
    stream_sums even = {0}, odd = {0};
    for (; k + 2 * STREAM_DEPTH <= product->depth; k += 2 * STREAM_DEPTH) {
        stream_ahead(first, right.stride * size, tile.columns, k * size, 2 * STREAM_DEPTH * size);
        stream_cells(product, right, tile, k, STREAM_DEPTH, even);
        stream_cells(product, right, tile, k + STREAM_DEPTH, STREAM_DEPTH, odd);
    }
    for (; k < product->depth; k += STREAM_DEPTH)
        stream_cells(product, right, tile, k, product->depth - k, even);
    UNROLLED
    for (size_t i = 0; i < tile.rows; i++) {
        float *c = product->c + (tile.row + i) * product->stride + tile.column;
        UNROLLED
        for (size_t j = 0; j < tile.columns; j++)
            c[j] = sum_of_lanes(even[i][j] + odd[i][j]) + (product->accumulate ? c[j] : 0);
    }
}

INLINE void stream_lines(const cpu_gemm_args *product, tn_dtype dtype, bool round)
{
    source right = {product->right.data, product->right.stride, dtype, round};
    size_t rows = product->rows, column = 0, row;
    for (; rows > 1 && column + STREAM_LINES <= product->columns; column += STREAM_LINES) {
        for (row = 0; row + STREAM_ROWS <= rows; row += STREAM_ROWS)
            stream_tile(product, right, (cpu_tile){row, STREAM_ROWS, column, STREAM_LINES});
        for (; row < rows; row++)
            stream_tile(product, right, (cpu_tile){row, 1, column, STREAM_LINES});
    }
    for (; column < product->columns; column++)
        for (row = 0; row < rows; row++)
            stream_tile(product, right, (cpu_tile){row, 1, column, 1});
}

/* The left factor is CPU_CELLS. The right one is CPU_BY_LINE, to be rounded to bf16 if asked. */
static void gemv(const cpu_gemm_args *product, bool round)
{
    round = round && CELL_DEPTH == 1; /* making a cell of two rounds them anyway */
    if (product->right.dtype == TN_BF16)
        stream_lines(product, TN_BF16, false);
    else if (product->right.dtype == TN_F16)
        stream_lines(product, TN_F16, round);
    else
        stream_lines(product, TN_F32, round);
}

#endif
