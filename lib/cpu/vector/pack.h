/* GEMM packing: from numbers of any float type and either layout to the cells that the micro-kernel
 * reads. */
#ifndef CPU_VECTOR_PACK_H
#define CPU_VECTOR_PACK_H

#include "cpu/vector/cells.h"

enum {
    SQUARE_DEPTH = LANES * CELL_DEPTH,
    RUN_DEPTH = 8 * CELL_DEPTH,
};

static source source_of(const cpu_packing *packing)
{
    return (source){packing->from.data, packing->from.stride, packing->from.dtype, packing->round};
}

/* Whether the numbers need no rounding, other than what making a cell does anyway. */
static bool is_plain(source from)
{
    return !from.round || from.dtype == TN_BF16 || CELL_DEPTH > 1;
}

INLINE void pack_line(float *to, source from, size_t index, size_t depth)
{
    size_t k = 0;
    for (; k + SQUARE_DEPTH <= depth; k += SQUARE_DEPTH, to += LANES)
        store(to, cells_k_major(from, index + k, SQUARE_DEPTH), LANES);
    if (k < depth)
        store(to, cells_k_major(from, index + k, depth - k), tn_divide_up(depth - k, CELL_DEPTH));
}

static void pack_cells(const cpu_packing *packing)
{
    source from = source_of(packing);
    size_t lines = packing->lines, depth = packing->depth, stride = packing->stride;
    float *to = packing->cells;
    for (size_t line = 0; line < lines; line++, to += stride) {
        if (from.dtype == TN_F32 && is_plain(from))
            pack_line(to, plain_source(from, TN_F32), line * from.stride, depth);
        else
            pack_line(to, from, line * from.stride, depth);
    }
}

/* Transposes LANES lines of up to LANES cells into their place in a panel. */
INLINE void store_square(float *to, vector square[LANES], size_t depth)
{
    transpose(square);
    UNROLLED
    for (size_t i = 0; i < LANES; i++)
        if (i * CELL_DEPTH < depth)
            store(to + i * PANEL_LINES, square[i], LANES);
}

INLINE void pack_whole_square(float *to, source from, size_t index)
{
    vector square[LANES];
    UNROLLED
    for (size_t i = 0; i < LANES; i++) {
        prefetch(from, index + (LANES + i) * from.stride, SQUARE_DEPTH);
        square[i] = cells_k_major(from, index + i * from.stride, SQUARE_DEPTH);
    }
    store_square(to, square, SQUARE_DEPTH);
}

/* The same for ragged edges, and for numbers that have to be rounded first. */
static __attribute__((noinline)) void pack_any_square(float *to, source from, size_t index,
                                                      size_t lines, size_t depth)
{
    vector square[LANES];
    for (size_t i = 0; i < LANES; i++)
        square[i] = i < lines ? cells_k_major(from, index + i * from.stride, depth) : splat(0);
    store_square(to, square, depth);
}

static void pack_panels_k_major(cpu_packing packing)
{
    source from = source_of(&packing);
    for (size_t line = 0; line < tn_round_up(packing.lines, PANEL_LINES); line += LANES) {
        size_t lane = line % PANEL_LINES, lines = packing.lines - tn_min(line, packing.lines);
        float *to = packing.cells + (line - lane) * packing.stride + lane;
        for (size_t k = 0; k < packing.depth; k += SQUARE_DEPTH, to += LANES * PANEL_LINES) {
            size_t index = line * from.stride + k, depth = packing.depth - k;
            if (!is_plain(from) || lines < LANES || depth < SQUARE_DEPTH)
                pack_any_square(to, from, index, lines, depth);
            else if (from.dtype == TN_F32)
                pack_whole_square(to, plain_source(from, TN_F32), index);
            else if (from.dtype == TN_BF16)
                pack_whole_square(to, plain_source(from, TN_BF16), index);
            else
                pack_whole_square(to, plain_source(from, TN_F16), index);
        }
    }
}

INLINE void pack_panel_row(float *to, source from, size_t index, size_t lines, size_t depth)
{
    UNROLLED
    for (size_t i = 0; i < PANEL_LINES; i += LANES)
        store(to + i, i < lines ? cells_mn_major(from, index + i, lines - i, depth) : splat(0),
              LANES);
}

INLINE void pack_whole_run(float *to, source from, size_t index)
{
    UNROLLED
    for (size_t k = 0; k < RUN_DEPTH; k += CELL_DEPTH, to += PANEL_LINES)
        pack_panel_row(to, from, index + k * from.stride, PANEL_LINES, CELL_DEPTH);
}

/* The same for ragged edges, and for numbers that have to be rounded first. */
static __attribute__((noinline)) void pack_any_run(float *to, source from, size_t index,
                                                   size_t lines, size_t depth)
{
    for (size_t k = 0; k < depth; k += CELL_DEPTH, to += PANEL_LINES)
        pack_panel_row(to, from, index + k * from.stride, lines, depth - k);
}

/* A few rows at a time go to each panel, so that both sides move in runs of whole cache lines. */
static void pack_panels_mn_major(cpu_packing packing)
{
    source from = source_of(&packing);
    for (size_t k = 0; k < packing.depth; k += RUN_DEPTH) {
        size_t depth = tn_min(RUN_DEPTH, packing.depth - k);
        for (size_t line = 0; line < packing.lines; line += PANEL_LINES) {
            float *to = packing.cells + line * packing.stride + k / CELL_DEPTH * PANEL_LINES;
            size_t index = k * from.stride + line, lines = packing.lines - line;
            bool whole = is_plain(from) && lines >= PANEL_LINES && depth == RUN_DEPTH;
            if (whole && from.dtype == TN_F32)
                pack_whole_run(to, plain_source(from, TN_F32), index);
            else if (whole && from.dtype == TN_BF16)
                pack_whole_run(to, plain_source(from, TN_BF16), index);
            else if (whole)
                pack_whole_run(to, plain_source(from, TN_F16), index);
            else
                pack_any_run(to, from, index, lines, depth);
        }
    }
}

static void pack_panels(const cpu_packing *packing)
{
    if (packing->from.layout == CPU_K_MAJOR)
        pack_panels_k_major(*packing);
    else
        pack_panels_mn_major(*packing);
}

#endif
