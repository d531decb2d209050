/* The micro-kernel and macro-kernel for GEMM in int8, and the table of an instruction set.
 *
 * The set defines TILE_ROWS and TILE_VECTORS, as for microkernel.h, a tile being whole panels; and
 * UNSIGNED_A and multiply_quads. */
#ifndef CPU_VECTOR_INT8_H
#define CPU_VECTOR_INT8_H

#include "cpu/vector/int8_pack.h"

enum {
    TILE_COLUMNS = TILE_VECTORS * LANES,
    VECTORS_IN_PANEL = PANEL / LANES,
};

/* A few rows of A and c, and one slice. A's cell (i, k) is a[i * a_row_step + k * a_cell_step]. */
typedef struct strip {
    float *c;
    const float *a;
    size_t a_row_step, a_cell_step;
    size_t first, end, scale; /* the slice's cells, and the cell that is its scale */
    size_t run;               /* cells between prefetches; divides a block's */
    bool accumulate;
    cpu_prefetcher *prefetcher;
} strip;

/* Vector j of a tile's row of cells. `panel` is the distance between panels. */
INLINE vector panel_vector(const float *row, size_t panel, size_t j)
{
    return load(row + j / VECTORS_IN_PANEL * panel + j % VECTORS_IN_PANEL * LANES, LANES);
}

/* `rows` rows of c, in up to `columns` columns. `rows` and `vectors` are constants. */
INLINE void microkernel(const cpu_gemm_args *gemm, const strip *from, size_t column, size_t columns,
                        size_t rows, size_t vectors)
{
    size_t panel = PANEL * gemm->b.stride, stride = gemm->stride;
    const float *panels = (const float *)gemm->b.data + column * gemm->b.stride;
    const float *b_scales = panels + from->scale * PANEL;
    float *c = from->c + column;

    integers sums[TILE_ROWS][TILE_VECTORS];
    UNROLLED
    for (size_t i = 0; i < rows; i++) {
        UNROLLED
        for (size_t j = 0; j < vectors; j++) {
            if (j * sizeof(vector) % CPU_CACHE_LINE_BYTES == 0)
                __builtin_prefetch(c + i * stride + j * LANES, 1);
            sums[i][j] = (integers)panel_vector(b_scales + PANEL, panel, j);
        }
    }

    const float *a = from->a + from->first * from->a_cell_step;
    const float *b = panels + from->first * PANEL, *end = panels + from->end * PANEL;
    while (b != end) {
        const float *pause = cpu_prefetch_next(from->prefetcher) ? b + from->run * PANEL : end;
        for (; b != pause; b += PANEL, a += from->a_cell_step) {
            integers cells[TILE_VECTORS];
            UNROLLED
            for (size_t j = 0; j < vectors; j++)
                cells[j] = (integers)panel_vector(b, panel, j);
            UNROLLED
            for (size_t i = 0; i < rows; i++) {
                int32_t cell;
                memcpy(&cell, a + i * from->a_row_step, sizeof cell);
                UNROLLED
                for (size_t j = 0; j < vectors; j++)
                    sums[i][j] = multiply_quads((integers){0} + cell, cells[j], sums[i][j]);
            }
        }
    }

    const float *a_scales = from->a + from->scale * from->a_cell_step;
    bool accumulate = from->accumulate;
    UNROLLED
    for (size_t i = 0; i < rows; i++, c += stride) {
        vector a_scale = splat(a_scales[i * from->a_row_step]);
        UNROLLED
        for (size_t j = 0; j < vectors; j++) {
            size_t count = columns - tn_min(j * LANES, columns);
            float *to = c + j * LANES;
            vector sum =
                __builtin_convertvector(sums[i][j], vector) * panel_vector(b_scales, panel, j);
            store(to, fused(sum, a_scale, accumulate ? load(to, count) : splat(0)), count);
        }
    }
}

INLINE size_t multiply_strip(const cpu_gemm_args *gemm, const strip *from, size_t rows)
{
    size_t column = 0;
    for (; column + TILE_COLUMNS <= gemm->n; column += TILE_COLUMNS)
        microkernel(gemm, from, column, TILE_COLUMNS, rows, TILE_VECTORS);
    for (; column < gemm->n; column += PANEL)
        microkernel(gemm, from, column, gemm->n - column, rows, VECTORS_IN_PANEL);
    return rows;
}

/* As in microkernel.h. */
static size_t multiply_rows(const cpu_gemm_args *gemm, strip from, size_t rows)
{
    if (rows >= TILE_ROWS && (TILE_ROWS <= 4 || rows != TILE_ROWS + 2))
        return multiply_strip(gemm, &from, TILE_ROWS);
    if (TILE_ROWS > 4 && rows >= 4)
        return multiply_strip(gemm, &from, 4);
    return multiply_strip(gemm, &from, 1);
}

/* The slices are added to c in order, so an element's bits do not depend on its tile. */
static void macrokernel(const cpu_gemm_args *gemm, cpu_prefetcher *prefetcher)
{
    cpu_int8_slicing slicing = cpu_int8_slicing_of(gemm->k);
    bool in_panels = gemm->a.layout == CPU_INT8_PANELS;
    strip from = {.a_row_step = in_panels ? 1 : gemm->a.stride,
                  .a_cell_step = in_panels ? PANEL : 1,
                  .run =
                      gemm->m <= 3 * TILE_ROWS ? 2 : 4, /* few strips must fetch all the next B */
                  .prefetcher = prefetcher};
    for (size_t slice = 0; slice < slicing.slices; slice++) {
        from.first = slice * slicing.slice_cells;
        from.end = tn_min(from.first + slicing.slice_cells, slicing.cells);
        from.scale = slicing.cells + 2 * slice;
        from.accumulate = gemm->accumulate || slice > 0;
        for (size_t row = 0; row < gemm->m;) {
            size_t lane = in_panels ? row % PANEL : 0, rows = gemm->m - row;
            from.c = gemm->c + row * gemm->stride;
            from.a = (const float *)gemm->a.data + (row - lane) * gemm->a.stride + lane;
            row += multiply_rows(gemm, from, in_panels ? tn_min(rows, PANEL - lane) : rows);
        }
    }
}

#define INT8_KERNELS                                                                               \
    {                                                                                              \
        pack_rows, pack_k_major, pack_mn_major, macrokernel                                        \
    }

#endif
