/* What the kernels of all quantized types share: quantizing A, and the integer micro-kernel. The
 * arithmetic is set out in cpu/quantized_kernels.h. */
#ifndef CPU_VECTOR_QUANTIZED_H
#define CPU_VECTOR_QUANTIZED_H

#include "cpu/quantized_kernels.h"
#include "cpu/vector/gemv.h"

enum {
    BLOCK_VECTORS = CPU_QUANT_CELLS / LANES, /* vectors in a block */
    QUANT_TILE_ROWS = 6,     /* a tile has a sum in integers and another in floats */
    QUANT_LINES = 2 * LANES, /* of a panel */
    PACKING_ROWS = 6,        /* packing a panel takes about as long as multiplying so many by it */
    QUANT_BLOCK_FLOATS = (CPU_QUANT_CELLS + 1) * QUANT_LINES,
};

/* The instruction set defines these two. */
INLINE integers cells_of_bytes(const char *bytes);                    /* 2 * LANES signed ones */
INLINE integers multiply_pairs(integers a, integers b, integers sum); /* both products, added */

/* Quantizes a row of A to whole steps, at most 32767 of them, and returns the step. That is NaN if
 * a number is not finite. */
static float quantize_row(float *cells, const float *row, size_t depth)
{
    vector most = splat(0x1p-100f), spoiled = splat(0);
    for (size_t k = 0; k < depth; k += LANES) {
        vector x = load(row + k, LANES);
        most = larger((vector)((words)x & 0x7fffffff), most);
        spoiled += x * 0;
    }
    float step = largest_lane(most) / INT16_MAX;
    for (size_t k = 0; k < depth; k += LANES) {
        /* Adding 1.5 * 2^23 leaves the nearest integer in a float's low bits. */
        words bits = (words)fused(load(row + k, LANES), splat(1 / step), splat(0x1.8p23f));
        halves whole = __builtin_convertvector(bits, halves);
        memcpy(cells + k / 2, &whole, sizeof whole);
    }
    return step + sum_of_lanes(spoiled);
}

typedef vector quantized_sums[QUANT_TILE_ROWS][2];

/* Adds the products of one block of a panel with `rows` rows, a constant. */
INLINE void quantized_tile_block(const float *block, const float *a, size_t a_stride, size_t rows,
                                 quantized_sums sums)
{
    integers exact[QUANT_TILE_ROWS][2] = {0};
    for (size_t k = 0; k < CPU_QUANT_CELLS; k++, block += QUANT_LINES) {
        UNROLLED
        for (size_t i = 0; i < rows; i++) {
            int32_t cell;
            memcpy(&cell, a + i * a_stride + k, sizeof cell);
            UNROLLED
            for (size_t j = 0; j < 2; j++)
                exact[i][j] = multiply_pairs((integers){0} + cell,
                                             (integers)load(block + j * LANES, LANES), exact[i][j]);
        }
    }
    UNROLLED
    for (size_t i = 0; i < rows; i++) {
        UNROLLED
        for (size_t j = 0; j < 2; j++)
            sums[i][j] = fused(__builtin_convertvector(exact[i][j], vector),
                               load(block + j * LANES, LANES), sums[i][j]);
    }
}

/* The next panel's lines are prefetched at an even pace while this one is packed and multiplied,
 * so that with few rows, as in batched decoding, memory is never idle. */
typedef struct panel_prefetch {
    const char *next, *due;
    size_t pace; /* in bytes, for each block of each row of A */
} panel_prefetch;

/* Called before the work of one block of so many rows. */
INLINE void prefetch_share(panel_prefetch *prefetch, size_t rows)
{
    for (prefetch->due += rows * prefetch->pace; prefetch->next < prefetch->due;
         prefetch->next += 64)
        __builtin_prefetch(prefetch->next, 0, 2);
}

/* The micro-kernel: a tile of c, as wide as the panel unless c ends first. */
INLINE void quantized_tile(const cpu_quantized_gemm_args *gemm, const float *panel, cpu_tile tile,
                           panel_prefetch *prefetch)
{
    size_t a_stride = gemm->a_stride;
    const float *a = gemm->a + tile.row * a_stride;
    quantized_sums sums = {0};
    for (size_t index = 0; index < gemm->blocks; index++) {
        prefetch_share(prefetch, tile.rows);
        quantized_tile_block(panel + index * QUANT_BLOCK_FLOATS, a + index * CPU_QUANT_CELLS,
                             a_stride, tile.rows, sums);
    }
    UNROLLED
    for (size_t i = 0; i < tile.rows; i++) {
        float *c = gemm->c + (tile.row + i) * gemm->stride + tile.column;
        UNROLLED
        for (size_t j = 0; j < 2; j++) {
            size_t count = tile.columns - tn_min(j * LANES, tile.columns);
            vector sum = sums[i][j] * gemm->steps[(tile.row + i) * a_stride];
            store(c + j * LANES, gemm->accumulate ? sum + load(c + j * LANES, count) : sum, count);
        }
    }
}

/* A type's own: packs the panel that begins at this column. */
typedef void panel_packer(const cpu_quantized_gemm_args *, size_t column, float *panel,
                          panel_prefetch *);

/* For many rows: each panel of B is packed, and multiplied by all of A. */
INLINE void quantized_gemm(const cpu_quantized_gemm_args *gemm, float *panel, panel_packer *pack,
                           size_t block_bytes)
{
    size_t pace = tn_divide_up(QUANT_LINES * block_bytes, gemm->m + PACKING_ROWS);
    for (size_t column = 0; column < gemm->n; column += QUANT_LINES) {
        size_t row = 0, columns = gemm->n - column;
        const char *ahead = gemm->b + (column + QUANT_LINES) * gemm->b_stride;
        panel_prefetch next = {ahead, ahead, pace};
        pack(gemm, column, panel, &next);
        /* A tile of two rows waits on its own sums, so eight rows go as four and four. */
        for (; row + QUANT_TILE_ROWS <= gemm->m && row + 8 != gemm->m; row += QUANT_TILE_ROWS)
            quantized_tile(gemm, panel, (cpu_tile){row, QUANT_TILE_ROWS, column, columns}, &next);
        for (; row + 4 <= gemm->m; row += 4)
            quantized_tile(gemm, panel, (cpu_tile){row, 4, column, columns}, &next);
        for (; row + 2 <= gemm->m; row += 2)
            quantized_tile(gemm, panel, (cpu_tile){row, 2, column, columns}, &next);
        if (row < gemm->m)
            quantized_tile(gemm, panel, (cpu_tile){row, 1, column, columns}, &next);
    }
}

#endif
