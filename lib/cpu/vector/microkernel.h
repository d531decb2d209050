/* The GEMM micro-kernel, and the macro-kernel that takes it across a block of packed cells.
 *
 * The instruction set chooses TILE_ROWS and TILE_VECTORS (BLIS's MR, and NR in vectors), so that a
 * tile of sums, one row of its panels and a broadcast cell all fit in its registers. */
#ifndef CPU_VECTOR_MICROKERNEL_H
#define CPU_VECTOR_MICROKERNEL_H

#include "cpu/vector/gemv.h"
#include "cpu/vector/pack.h"

enum {
    RUN_CELLS = 2048 / (TILE_ROWS * TILE_COLUMNS) /* between prefetches; about 128 cycles */
};

/* A few rows of A and c. A's cell (i, k) is a[i * a_row_step + k * a_cell_step]. */
typedef struct strip {
    float *c;
    const float *a;
    size_t a_row_step, a_cell_step, cells;
    cpu_prefetcher *prefetcher;
} strip;

/* The micro-kernel: `rows` rows of c, in up to `columns` columns, which begin with a panel.
 *
 * Each sum starts at 0, takes the cells in order of K, and is then added to c or stored. So an
 * element's bits do not depend on which tile it falls in. A panel's padding is read, but nothing
 * beyond the columns is written. `rows` and `vectors` are constants. */
INLINE void microkernel(const cpu_gemm_args *gemm, const strip *from, size_t column, size_t columns,
                        size_t rows, size_t vectors)
{
    const float *a = from->a;
    const float *b = (const float *)gemm->b.data + column * gemm->b.stride;
    size_t panel = PANEL_LINES * gemm->b.stride;

    vector sums[TILE_ROWS][TILE_VECTORS];
    UNROLLED
    for (size_t i = 0; i < rows; i++) {
        UNROLLED
        for (size_t j = 0; j < vectors; j++) {
            if (j * sizeof(vector) % CPU_CACHE_LINE_BYTES == 0)
                __builtin_prefetch(from->c + column + i * gemm->stride + j * LANES, 1);
            sums[i][j] = splat(0);
        }
    }

    const float *end = b + from->cells * PANEL_LINES;
    while (b != end) {
        const float *pause = end;
        if (cpu_prefetch_next(from->prefetcher))
            pause = b + tn_min(RUN_CELLS * PANEL_LINES, (size_t)(end - b));
        for (; b != pause; b += PANEL_LINES, a += from->a_cell_step) {
            vector cells[TILE_VECTORS];
            UNROLLED
            for (size_t j = 0; j < vectors; j++) {
                const float *row = b + j / PANEL_VECTORS * panel;
                cells[j] = load(row + j % PANEL_VECTORS * LANES, LANES);
            }
            UNROLLED
            for (size_t i = 0; i < rows; i++) {
                vector cell = splat(a[i * from->a_row_step]);
                UNROLLED
                for (size_t j = 0; j < vectors; j++)
                    sums[i][j] = multiply_cells(cell, cells[j], sums[i][j]);
            }
        }
    }

    bool accumulate = gemm->accumulate;
    size_t stride = gemm->stride;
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

/* The strip's cells stay in the L1 cache while B's panels stream past from L2. */
INLINE size_t multiply_strip(const cpu_gemm_args *gemm, const strip *from, size_t rows)
{
    size_t column = 0;
    for (; column + TILE_COLUMNS <= gemm->n; column += TILE_COLUMNS)
        microkernel(gemm, from, column, TILE_COLUMNS, rows, TILE_VECTORS);
    size_t rest = gemm->n - column;
    /* NOLINTBEGIN(bugprone-branch-clone): two are alike where a tile is one panel wide. */
    if (rest > TILE_COLUMNS / 2)
        microkernel(gemm, from, column, rest, rows, TILE_VECTORS);
    else if (rest > PANEL_LINES / 2)
        microkernel(gemm, from, column, rest, rows, PANEL_VECTORS);
    else if (rest > 0)
        microkernel(gemm, from, column, rest, rows, PANEL_VECTORS / 2);
    /* NOLINTEND(bugprone-branch-clone) */
    return rows;
}

/* Multiplies as many of `rows` as one strip can take, and says how many. Two strips of 4 are
 * faster than a full one and a thin one, which has too few sums to hide their latency. */
static size_t multiply_rows(const cpu_gemm_args *gemm, strip from, size_t rows)
{
    if (rows >= TILE_ROWS && rows != TILE_ROWS + 2)
        return multiply_strip(gemm, &from, TILE_ROWS);
    if (rows >= 4)
        return multiply_strip(gemm, &from, 4);
    return multiply_strip(gemm, &from, 1);
}

static void macrokernel(const cpu_gemm_args *gemm, cpu_prefetcher *prefetcher)
{
    const float *a = gemm->a.data;
    size_t stride = gemm->a.stride, cells = tn_divide_up(gemm->k, CELL_DEPTH);
    for (size_t row = 0; row < gemm->m;) {
        strip from = {gemm->c + row * gemm->stride, a + row * stride, stride, 1, cells, prefetcher};
        size_t rows = gemm->m - row;
        if (gemm->a.layout == CPU_PANELS) {
            size_t lane = row % PANEL_LINES;
            from = (strip){from.c,    a + (row - lane) * stride + lane, 1, PANEL_LINES, cells,
                           prefetcher};
            rows = tn_min(rows, PANEL_LINES - lane);
        } else if (gemm->a.layout == CPU_MN_MAJOR) {
            from = (strip){from.c, a + row, 1, stride, cells, prefetcher};
        }
        row += multiply_rows(gemm, from, rows);
    }
}

#define GEMM_KERNELS                                                                               \
    {                                                                                              \
        PANEL_LINES, CELL_DEPTH, pack_cells, pack_panels, macrokernel, gemv                        \
    }

#endif
