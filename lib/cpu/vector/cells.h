/* What packing and the micro-kernel need to know about a cell.
 *
 * A cell holds one float, unless the instruction set defines CELL_DEPTH and these functions. */
#ifndef CPU_VECTOR_CELLS_H
#define CPU_VECTOR_CELLS_H

#include "cpu/vector/vector.h"

/* A tile of the micro-kernel is one panel wide, unless the instruction set says otherwise. */
#ifndef PANEL_VECTORS
#define PANEL_VECTORS TILE_VECTORS
#endif

enum {
    PANEL_LINES = PANEL_VECTORS * LANES,
    TILE_COLUMNS = TILE_VECTORS * LANES,
};

/* An operand's numbers. Passed by value, so that a constant type or rounding specialises a loop. */
typedef struct source {
    const void *data;
    size_t stride;
    tn_dtype dtype;
    bool round;
} source;

/* The same numbers, known to be of this type and to need no rounding. */
INLINE source plain_source(source from, tn_dtype dtype)
{
    return (source){from.data, from.stride, dtype, false};
}

/* Prefetches numbers that will be read soon. Rows are too short and too far apart for the hardware
 * prefetcher. The numbers may lie past the end of the array. */
INLINE void prefetch(source from, size_t index, size_t count)
{
    size_t size = tn_dtype_size(from.dtype);
    for (size_t byte = 0; byte < count * size; byte += 64)
        __builtin_prefetch((const char *)from.data + index * size + byte);
}

/* Successive cells of one line of CPU_K_MAJOR, which has `depth` numbers from `index` on. */
INLINE vector cells_k_major(source from, size_t index, size_t depth);
/* One cell from each of successive lines of CPU_MN_MAJOR. */
INLINE vector cells_mn_major(source from, size_t index, size_t lines, size_t depth);
/* In each lane, the sum plus the products of two cells' numbers. */
INLINE vector multiply_cells(vector a, vector b, vector sum);

#ifndef CELL_DEPTH
#define CELL_DEPTH 1

INLINE vector cells_k_major(source from, size_t index, size_t depth)
{
    vector numbers = load_numbers(from.data, from.dtype, index, depth);
    return from.round ? round_to_bf16(numbers) : numbers;
}

INLINE vector cells_mn_major(source from, size_t index, size_t lines, size_t depth)
{
    (void)depth;
    return cells_k_major(from, index, lines);
}

INLINE vector multiply_cells(vector a, vector b, vector sum)
{
    return fused(a, b, sum);
}
#endif

#endif
