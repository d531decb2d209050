/* GEMV kernels: a few rows times a matrix of weights, as in decoding. Each weight is used so few
 * times that packing would not pay, so B is read in place.
 *
 * What counts is the order of reading. A core of Intel's has few reads in flight for each stream
 * of rising addresses: on Ice Lake one stream was measured at 10 GB/s, four at 14 and eight at 16.
 * So one row of A is multiplied by several lines at once, each from its own stretch of B. They must
 * be far apart: two Zen 4 cores read 50 GB/s with one stream each, and 22 from four neighbouring
 * lines.
 *
 * A core of AMD's needs no more than one stream, if it is prefetched far enough ahead: at 25 GB/s,
 * 6 KB take as long as a slow read from memory. */
#ifndef CPU_VECTOR_GEMV_H
#define CPU_VECTOR_GEMV_H

#include "cpu/vector/cells.h"

enum {
    GEMV_ROWS = 4,
    GEMV_LINES = LANES == 16 ? 2 : 1,   /* taken together by several rows, if registers allow */
    GEMV_STREAMS = LANES == 16 ? 8 : 4, /* lines taken together by one row, likewise */
    GEMV_PREFETCH_BYTES = 6144,         /* ahead of a single stream */
    GEMV_STREAM_PREFETCH_BYTES = 1024,  /* ahead of each of several */
    GEMV_DEPTH = LANES * CELL_DEPTH,    /* numbers in a vector of cells */
};

/* A tile of c, whose size is a constant. Its columns are `spacing` apart. An element's bits do not
 * depend on the tile. */
typedef struct gemv_tile {
    size_t row, rows;
    size_t column, columns, spacing;
} gemv_tile;

INLINE bool gemv_needs_streams(void)
{
#ifdef __AVX2__
    return !__builtin_cpu_is("amd");
#else
    return true;
#endif
}

/* The spacing of the streams. They cover GEMV_STREAMS times as many lines, and the rest are read
 * one after another. */
INLINE size_t gemv_stream_lines(size_t rows, size_t lines, bool has_streams)
{
    return has_streams && rows == 1 ? lines / GEMV_STREAMS : 0;
}

/* Prefetches the beginning of each stream, which no tile runs ahead of. */
INLINE void gemv_open_streams(const char *first, size_t apart_bytes)
{
    for (size_t byte = 0; apart_bytes && byte < GEMV_STREAM_PREFETCH_BYTES; byte += 64)
        for (size_t j = 0; j < GEMV_STREAMS; j++)
            __builtin_prefetch(first + j * apart_bytes + byte);
}

/* Prefetches `bytes` for each of a tile's lines, of which the first begins at `first` and has got
 * `done` bytes along. Neighbouring lines are fetched in the order of their addresses. Those may lie
 * past the end of the matrix. */
INLINE void gemv_prefetch(gemv_tile tile, const char *first, size_t line_bytes, size_t done,
                          size_t bytes)
{
    size_t lines = tile.columns;
    if (lines == GEMV_STREAMS) {
        UNROLLED
        for (size_t j = 0; j < lines; j++) {
            const char *next = first + j * tile.spacing * line_bytes + done;
            UNROLLED
            for (size_t byte = 0; byte < bytes; byte += 64)
                __builtin_prefetch(next + GEMV_STREAM_PREFETCH_BYTES + byte);
        }
        return;
    }
    const char *ahead = first + (lines - 1) * line_bytes + lines * done + GEMV_PREFETCH_BYTES;
    UNROLLED
    for (size_t byte = 0; byte < lines * bytes; byte += 64)
        __builtin_prefetch(ahead + byte);
}

typedef vector gemv_sums[GEMV_STREAMS][GEMV_ROWS]; /* of a tile, by column and row */

/* Adds the products of one vector of cells, which begins at depth k. */
INLINE void gemv_cells(const cpu_gemm_args *gemm, source b, gemv_tile tile, size_t k, size_t depth,
                       gemv_sums sums)
{
    const float *a = (const float *)gemm->a.data + k / CELL_DEPTH;
    UNROLLED
    for (size_t j = 0; j < tile.columns; j++) {
        vector weights = cells_k_major(b, (tile.column + j * tile.spacing) * b.stride + k, depth);
        UNROLLED
        for (size_t i = 0; i < tile.rows; i++) {
            vector x = load(a + (tile.row + i) * gemm->a.stride, tn_divide_up(depth, CELL_DEPTH));
            sums[j][i] = multiply_cells(x, weights, sums[j][i]);
        }
    }
}

/* Two accumulators alternate, so that neither waits for its last addition. */
INLINE void gemv_multiply(const cpu_gemm_args *gemm, source b, gemv_tile tile)
{
    size_t size = tn_dtype_size(b.dtype), k = 0;
    const char *first = (const char *)b.data + tile.column * b.stride * size;
    gemv_sums even = {0}, odd = {0};
    for (; k + 2 * GEMV_DEPTH <= gemm->k; k += 2 * GEMV_DEPTH) {
        gemv_prefetch(tile, first, b.stride * size, k * size, 2 * GEMV_DEPTH * size);
        gemv_cells(gemm, b, tile, k, GEMV_DEPTH, even);
        gemv_cells(gemm, b, tile, k + GEMV_DEPTH, GEMV_DEPTH, odd);
    }
    for (; k < gemm->k; k += GEMV_DEPTH)
        gemv_cells(gemm, b, tile, k, gemm->k - k, even);
    UNROLLED
    for (size_t i = 0; i < tile.rows; i++) {
        UNROLLED
        for (size_t j = 0; j < tile.columns; j++) {
            float *c = gemm->c + (tile.row + i) * gemm->stride + tile.column + j * tile.spacing;
            *c = sum_of_lanes(even[j][i] + odd[j][i]) + (gemm->accumulate ? *c : 0);
        }
    }
}

INLINE void gemv_lines(const cpu_gemm_args *gemm, tn_dtype dtype, bool round)
{
    source b = {gemm->b.data, gemm->b.stride, dtype, round};
    size_t rows = gemm->m, column, row;
    size_t spacing = gemv_stream_lines(rows, gemm->n, gemv_needs_streams());
    gemv_open_streams(b.data, spacing * b.stride * tn_dtype_size(dtype));
    for (column = 0; column < spacing; column++)
        gemv_multiply(gemm, b, (gemv_tile){0, 1, column, GEMV_STREAMS, spacing});
    for (column *= GEMV_STREAMS; rows > 1 && column + GEMV_LINES <= gemm->n; column += GEMV_LINES) {
        for (row = 0; row + GEMV_ROWS <= rows; row += GEMV_ROWS)
            gemv_multiply(gemm, b, (gemv_tile){row, GEMV_ROWS, column, GEMV_LINES, 1});
        for (; row < rows; row++)
            gemv_multiply(gemm, b, (gemv_tile){row, 1, column, GEMV_LINES, 1});
    }
    for (; column < gemm->n; column++)
        for (row = 0; row < rows; row++)
            gemv_multiply(gemm, b, (gemv_tile){row, 1, column, 1, 1});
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
