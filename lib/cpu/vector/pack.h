/* Packing: from numbers of any type and either order to the cells that the micro-kernel reads. */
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

static void pack_cells(const cpu_packing *packing)
{
    source from = source_of(packing);
    size_t depth = packing->depth, cells = tn_divide_up(depth, CELL_DEPTH);
    for (size_t line = 0; line < packing->lines; line++) {
        float *to = packing->cells + line * packing->stride;
        for (size_t cell = 0; cell < cells; cell += LANES) {
            size_t k = cell * CELL_DEPTH;
            store(to + cell, cells_along(from, line * from.stride + k, depth - k), cells - cell);
        }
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
        square[i] = cells_along(from, index + i * from.stride, SQUARE_DEPTH);
    }
    store_square(to, square, SQUARE_DEPTH);
}

/* The same for ragged edges, and for numbers that have to be rounded first. */
static __attribute__((noinline)) void pack_any_square(float *to, source from, size_t index,
                                                      size_t lines, size_t depth)
{
    vector square[LANES];
    for (size_t i = 0; i < LANES; i++)
        square[i] = i < lines ? cells_along(from, index + i * from.stride, depth) : splat(0);
    store_square(to, square, depth);
}

static void pack_panels_by_line(cpu_packing packing)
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
        store(to + i, i < lines ? cells_across(from, index + i, lines - i, depth) : splat(0),
              LANES);
}

/* A few rows at a time go to each panel, so that both sides move in runs of whole cache lines. */
static void pack_panels_by_depth(cpu_packing packing)
{
    source from = source_of(&packing);
    source floats = plain_source(from, TN_F32), bf16 = plain_source(from, TN_BF16);
    for (size_t first = 0; first < packing.depth; first += RUN_DEPTH) {
        size_t end = tn_min(first + RUN_DEPTH, packing.depth);
        for (size_t line = 0; line < packing.lines; line += PANEL_LINES) {
            float *to = packing.cells + line * packing.stride + first / CELL_DEPTH * PANEL_LINES;
            size_t lines = packing.lines - line;
            bool whole = is_plain(from) && lines >= PANEL_LINES && end - first == RUN_DEPTH;
            for (size_t k = first; k < end; k += CELL_DEPTH, to += PANEL_LINES) {
                size_t index = k * from.stride + line;
                if (whole && from.dtype == TN_F32)
                    pack_panel_row(to, floats, index, PANEL_LINES, CELL_DEPTH);
                else if (whole && from.dtype == TN_BF16)
                    pack_panel_row(to, bf16, index, PANEL_LINES, CELL_DEPTH);
                else
                    pack_panel_row(to, from, index, lines, end - k);
            }
        }
    }
}

static void pack_panels(const cpu_packing *packing)
{
    if (packing->from.layout == CPU_BY_LINE)
        pack_panels_by_line(*packing);
    else
        pack_panels_by_depth(*packing);
}

#endif
