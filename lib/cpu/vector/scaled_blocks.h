/* The kernels for q8_0 and q4_0 weights, whose blocks are both an f16 scale and then 32 integers.
 * They differ only in how the integers become cells. `dtype` is always a constant. */
#ifndef CPU_VECTOR_SCALED_BLOCKS_H
#define CPU_VECTOR_SCALED_BLOCKS_H

#include "base/q4_0.h"
#include "base/q8_0.h"
#include "cpu/vector/quantized.h"

_Static_assert((int)TN_Q8_BLOCK == CPU_QUANT_BLOCK, "the kernels' block size");
_Static_assert((int)TN_Q4_BLOCK == CPU_QUANT_BLOCK, "the kernels' block size");

typedef int16_t shorts __attribute__((vector_size(4 * LANES)));

INLINE size_t block_bytes(tn_dtype dtype)
{
    return dtype == TN_Q8_0 ? TN_Q8_BLOCK_BYTES : TN_Q4_BLOCK_BYTES;
}

INLINE uint16_t block_scale(const char *block)
{
    uint16_t bits;
    memcpy(&bits, block, sizeof bits);
    return bits;
}

/* With 16 lanes a block is one vector, which the instruction set makes in its own way. */
#if LANES < 16
INLINE integers cells_of_nibbles(const char *bytes, size_t part)
{
    size_t first = part * 2 * LANES, half = TN_Q4_BLOCK / 2;
    shorts both = (shorts)cells_of_bytes(bytes + first % half);
    /* Taking 128 from an unsigned byte flips the sign of the signed one. */
    return (integers)(first < half ? (both & 15) - 8 : (both ^ -128) >> 4);
}
#endif

INLINE integers block_cells(tn_dtype dtype, const char *block, size_t part)
{
    const char *bytes = block + sizeof(uint16_t);
    return dtype == TN_Q8_0 ? cells_of_bytes(bytes + part * 2 * LANES)
                            : cells_of_nibbles(bytes, part);
}

INLINE void blocks_widen(tn_dtype dtype, float *to, const char *block, size_t count)
{
    for (size_t first = 0; first < count; first += CPU_QUANT_BLOCK, block += block_bytes(dtype)) {
        float scale = from_f16((halves){0} + block_scale(block))[0];
        UNROLLED
        for (size_t part = 0; part < BLOCK_VECTORS; part++) {
            shorts whole = (shorts)block_cells(dtype, block, part);
            for (size_t i = 0; i < 2 * LANES; i++)
                to[first + part * 2 * LANES + i] = scale * whole[i];
        }
    }
}

/* Adds one block's products with `rows` rows, a constant. */
INLINE void blocks_gemv_block(tn_dtype dtype, const char *block, const float *a, size_t a_stride,
                              size_t rows, vector sums[GEMV_ROWS])
{
    vector scale = from_f16((halves){0} + block_scale(block));
    UNROLLED
    for (size_t i = 0; i < rows; i++) {
        integers exact = {0};
        UNROLLED
        for (size_t part = 0; part < BLOCK_VECTORS; part++) {
            integers x = (integers)load(a + i * a_stride + part * LANES, LANES);
            exact = multiply_pairs(x, block_cells(dtype, block, part), exact);
        }
        sums[i] = fused(__builtin_convertvector(exact, vector), scale, sums[i]);
    }
}

/* As gemv_tile, for one line. */
INLINE void blocks_gemv_line(tn_dtype dtype, const cpu_quantized_gemm_args *gemm, size_t column,
                             size_t row, size_t rows)
{
    const char *block = gemm->b + column * gemm->b_stride;
    size_t a_stride = gemm->a_stride, blocks = gemm->blocks, bytes = block_bytes(dtype);
    const float *a = gemm->a + row * a_stride;
    vector even[GEMV_ROWS] = {0}, odd[GEMV_ROWS] = {0};
    for (; blocks >= 2; blocks -= 2, block += 2 * bytes, a += 2 * CPU_QUANT_CELLS) {
        gemv_prefetch(block, 0, 1, 0, 2 * bytes);
        blocks_gemv_block(dtype, block, a, a_stride, rows, even);
        blocks_gemv_block(dtype, block + bytes, a + CPU_QUANT_CELLS, a_stride, rows, odd);
    }
    if (blocks)
        blocks_gemv_block(dtype, block, a, a_stride, rows, even);
    UNROLLED
    for (size_t i = 0; i < rows; i++) {
        float *c = gemm->c + (row + i) * gemm->stride + column;
        float sum = sum_of_lanes(even[i] + odd[i]) * gemm->steps[(row + i) * a_stride];
        *c = sum + (gemm->accumulate ? *c : 0);
    }
}

/* For a few rows: the blocks are read in place. */
INLINE void blocks_gemv(tn_dtype dtype, const cpu_quantized_gemm_args *gemm)
{
    for (size_t column = 0; column < gemm->n; column++) {
        size_t row = 0;
        for (; row + GEMV_ROWS <= gemm->m; row += GEMV_ROWS)
            blocks_gemv_line(dtype, gemm, column, row, GEMV_ROWS);
        for (; row + 2 <= gemm->m; row += 2)
            blocks_gemv_line(dtype, gemm, column, row, 2);
        if (row < gemm->m)
            blocks_gemv_line(dtype, gemm, column, row, 1);
    }
}

/* Row i of the square is cell i of this part of each line's block. */
INLINE void transposed_cells(tn_dtype dtype, vector square[LANES], const char *const blocks[LANES],
                             size_t part)
{
#ifdef HAS_TRANSPOSED_CELLS
    if (dtype == TN_Q8_0) {
        transposed_cells_of_bytes(square, blocks, sizeof(uint16_t));
        return;
    }
#endif
    UNROLLED
    for (size_t i = 0; i < LANES; i++)
        square[i] = (vector)block_cells(dtype, blocks[i], part);
    transpose(square);
}

/* Transposes one block of LANES lines into its place in a panel. Lines past the last repeat it. */
INLINE void blocks_pack_block(tn_dtype dtype, float *to, const char *first, size_t line_bytes,
                              size_t lines)
{
    const char *blocks[LANES];
    UNROLLED
    for (size_t i = 0; i < LANES; i++)
        blocks[i] = first + tn_min(i, lines - 1) * line_bytes;
    UNROLLED
    for (size_t part = 0; part < BLOCK_VECTORS; part++) {
        vector square[LANES];
        transposed_cells(dtype, square, blocks, part);
        UNROLLED
        for (size_t i = 0; i < LANES; i++)
            store(to + (part * LANES + i) * QUANT_LINES, square[i], LANES);
    }
}

/* The scales of those lines, for all blocks. They are put side by side in memory, which takes no
 * shuffles, and then widened where they lie. */
INLINE void blocks_pack_scales(tn_dtype dtype, float *to, const char *first, size_t line_bytes,
                               size_t lines, size_t blocks)
{
    for (size_t i = 0; i < LANES; i++) {
        const char *line = first + tn_min(i, lines - 1) * line_bytes;
        for (size_t index = 0; index < blocks; index++)
            memcpy((uint16_t *)(to + index * QUANT_BLOCK_FLOATS) + i,
                   line + index * block_bytes(dtype), sizeof(uint16_t));
    }
    for (size_t index = 0; index < blocks; index++, to += QUANT_BLOCK_FLOATS)
        store(to, load_numbers(to, TN_F16, 0, LANES), LANES);
}

INLINE void blocks_pack_panel(tn_dtype dtype, const cpu_quantized_gemm_args *gemm, size_t column,
                              float *panel, panel_prefetch *prefetch)
{
    for (size_t lane = 0; lane < QUANT_LINES; lane += LANES) {
        size_t line = tn_min(column + lane, gemm->n - 1), bytes = gemm->b_stride;
        const char *first = gemm->b + line * bytes;
        for (size_t index = 0; index < gemm->blocks; index++) {
            prefetch_share(prefetch, PACKING_ROWS / 2);
            blocks_pack_block(dtype, panel + index * QUANT_BLOCK_FLOATS + lane,
                              first + index * block_bytes(dtype), bytes, gemm->n - line);
        }
        blocks_pack_scales(dtype, panel + CPU_QUANT_CELLS * QUANT_LINES + lane, first, bytes,
                           gemm->n - line, gemm->blocks);
    }
}

/* Defines a type's row of cpu_type_kernels. */
#define SCALED_BLOCK_KERNELS(name, dtype)                                                          \
    static void name##_widen_row(float *to, const void *from, size_t count)                        \
    {                                                                                              \
        blocks_widen(dtype, to, from, count);                                                      \
    }                                                                                              \
    static void name##_gemv(const cpu_quantized_gemm_args *gemm)                                   \
    {                                                                                              \
        blocks_gemv(dtype, gemm);                                                                  \
    }                                                                                              \
    static void name##_pack_panel(const cpu_quantized_gemm_args *gemm, size_t column,              \
                                  float *panel, panel_prefetch *prefetch)                          \
    {                                                                                              \
        blocks_pack_panel(dtype, gemm, column, panel, prefetch);                                   \
    }                                                                                              \
    static void name##_gemm(const cpu_quantized_gemm_args *gemm, float *panel)                     \
    {                                                                                              \
        quantized_gemm(gemm, panel, name##_pack_panel, block_bytes(dtype));                        \
    }

SCALED_BLOCK_KERNELS(q8_0, TN_Q8_0)
SCALED_BLOCK_KERNELS(q4_0, TN_Q4_0)

#endif
