/* The micro-kernel, and the loops that take it across a block of packed cells.
 *
 * The instruction set chooses TILE_ROWS and TILE_VECTORS, so that a tile of sums, one row of its
 * panels and a broadcast cell all fit in its registers. */
#ifndef CPU_VECTOR_MICROKERNEL_H
#define CPU_VECTOR_MICROKERNEL_H

#include "cpu/vector/gemv.h"
#include "cpu/vector/pack.h"

enum {
    RUN_CELLS = 2048 / (TILE_ROWS * TILE_COLUMNS) /* between two looks ahead; about 128 cycles */
};

/* A few rows of a product. Their cell (i, k) is left[i * left_line + k * left_step]. */
typedef struct strip {
    float *c;
    const float *left;
    size_t left_line, left_step, cells;
    cpu_prefetcher *ahead;
} strip;

/* The micro-kernel: `rows` rows of c, in up to `columns` columns, which begin with a panel.
 *
 * Each sum starts at 0, takes the cells in order of depth, and is then added to c or stored. So an
 * element's bits do not depend on which tile it falls in. A panel's padding is read, but nothing
 * beyond the columns is written. `rows` and `vectors` are constants. */
INLINE void multiply_tile(const cpu_gemm_args *product, const strip *from, size_t column,
                          size_t columns, size_t rows, size_t vectors)
{
    const float *left = from->left;
    const float *right = (const float *)product->right.data + column * product->right.stride;
    size_t panel = PANEL_LINES * product->right.stride;

    vector sums[TILE_ROWS][TILE_VECTORS];
    UNROLLED
    for (size_t i = 0; i < rows; i++) {
        UNROLLED
        for (size_t j = 0; j < vectors; j++) {
            if (j * sizeof(vector) % CPU_LINE_BYTES == 0)
                __builtin_prefetch(from->c + column + i * product->stride + j * LANES, 1);
            sums[i][j] = splat(0);
        }
    }

    const float *end = right + from->cells * PANEL_LINES;
    while (right != end) {
        const float *pause = end;
        if (cpu_prefetch_next(from->ahead))
            pause = right + tn_min(RUN_CELLS * PANEL_LINES, (size_t)(end - right));
        for (; right != pause; right += PANEL_LINES, left += from->left_step) {
            vector cells[TILE_VECTORS];
            UNROLLED
            for (size_t j = 0; j < vectors; j++) {
                const float *row = right + j / PANEL_VECTORS * panel;
                cells[j] = load(row + j % PANEL_VECTORS * LANES, LANES);
            }
            UNROLLED
            for (size_t i = 0; i < rows; i++) {
                vector cell = splat(left[i * from->left_line]);
                UNROLLED
                for (size_t j = 0; j < vectors; j++)
                    sums[i][j] = multiply_cells(cell, cells[j], sums[i][j]);
            }
        }
    }

    bool accumulate = product->accumulate;
    size_t stride = product->stride;
    float *c = from->c + column;
    UNROLLED
    for (size_t i = 0; i < rows; i++, c += stride) {
        UNROLLED
        for (size_t j = 0; j < vectors; j++) {
            size_t count = columns - tn_min(j * LANES, columns);
            float *to = c + j * LANES;
            store(to, accumulate ? sums[i][j] + load(to, count) : sums[i][j], count);
        }
    }
}

/* The strip's cells stay in the first-level cache while the panels stream past from the second. */
INLINE size_t multiply_strip(const cpu_gemm_args *product, const strip *from, size_t rows)
{
    size_t column = 0;
    for (; column + TILE_COLUMNS <= product->columns; column += TILE_COLUMNS)
        multiply_tile(product, from, column, TILE_COLUMNS, rows, TILE_VECTORS);
    size_t rest = product->columns - column;
    /* NOLINTBEGIN(bugprone-branch-clone): two are alike where a tile is one panel wide. */
    if (rest > TILE_COLUMNS / 2)
        multiply_tile(product, from, column, rest, rows, TILE_VECTORS);
    else if (rest > PANEL_LINES / 2)
        multiply_tile(product, from, column, rest, rows, PANEL_VECTORS);
    else if (rest > 0)
        multiply_tile(product, from, column, rest, rows, PANEL_VECTORS / 2);
    /* NOLINTEND(bugprone-branch-clone) */
    return rows;
}

/* Multiplies as many of `rows` as one strip can take, and says how many. Two strips of 4 are
 * faster than a full one and a thin one, which has too few sums to hide their latency. */
static size_t multiply_rows(const cpu_gemm_args *product, strip from, size_t rows)
{
    if (rows >= TILE_ROWS && rows != TILE_ROWS + 2)
        return multiply_strip(product, &from, TILE_ROWS);
    if (rows >= 4)
        return multiply_strip(product, &from, 4);
    return multiply_strip(product, &from, 1);
}

static void multiply(const cpu_gemm_args *product, cpu_prefetcher *ahead)
{
    const float *left = product->left.data;
    size_t stride = product->left.stride, cells = tn_divide_up(product->depth, CELL_DEPTH);
    for (size_t row = 0; row < product->rows;) {
        strip from = {
            product->c + row * product->stride, left + row * stride, stride, 1, cells, ahead};
        size_t rows = product->rows - row;
        if (product->left.layout == CPU_PANELS) {
            size_t lane = row % PANEL_LINES;
            from =
                (strip){from.c, left + (row - lane) * stride + lane, 1, PANEL_LINES, cells, ahead};
            rows = tn_min(rows, PANEL_LINES - lane);
        } else if (product->left.layout == CPU_BY_DEPTH) {
            from = (strip){from.c, left + row, 1, stride, cells, ahead};
        }
        row += multiply_rows(product, from, rows);
    }
}

#define MULTIPLIER                                                                                 \
    {                                                                                              \
        PANEL_LINES, CELL_DEPTH, pack_cells, pack_panels, multiply, gemv                           \
    }

#endif
