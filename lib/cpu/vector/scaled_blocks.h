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

/* The same for block `index` of each of a tile's lines. */
INLINE void blocks_gemv_blocks(tn_dtype dtype, const cpu_quantized_gemm_args *gemm, gemv_tile tile,
                               size_t index, gemv_sums sums)
{
    const char *block = gemm->b + tile.column * gemm->b_stride + index * block_bytes(dtype);
    const float *a = gemm->a + tile.row * gemm->a_stride + index * CPU_QUANT_CELLS;
    UNROLLED
    for (size_t j = 0; j < tile.columns; j++)
        blocks_gemv_block(dtype, block + j * tile.spacing * gemm->b_stride, a, gemm->a_stride,
                          tile.rows, sums[j]);
}

INLINE void blocks_gemv_store(const cpu_quantized_gemm_args *gemm, gemv_tile tile, gemv_sums sums)
{
    UNROLLED
    for (size_t i = 0; i < tile.rows; i++) {
        float step = gemm->steps[(tile.row + i) * gemm->a_stride];
        UNROLLED
        for (size_t j = 0; j < tile.columns; j++) {
            float *c = gemm->c + (tile.row + i) * gemm->stride + tile.column + j * tile.spacing;
            *c = sum_of_lanes(sums[j][i]) * step + (gemm->accumulate ? *c : 0);
        }
    }
}

/* As gemv_multiply. `state` is the type. */
INLINE void blocks_gemv_multiply(const cpu_quantized_gemm_args *gemm, const void *state,
                                 gemv_tile tile)
{
    tn_dtype dtype = *(const tn_dtype *)state;
    const char *first = gemm->b + tile.column * gemm->b_stride;
    size_t bytes = block_bytes(dtype), index = 0;
    gemv_sums even = {0}, odd = {0};
    for (; index + 2 <= gemm->blocks; index += 2) {
        gemv_prefetch(tile, first, gemm->b_stride, index * bytes, 2 * bytes);
        blocks_gemv_blocks(dtype, gemm, tile, index, even);
        blocks_gemv_blocks(dtype, gemm, tile, index + 1, odd);
    }
    if (index < gemm->blocks)
        blocks_gemv_blocks(dtype, gemm, tile, index, even);
    UNROLLED
    for (size_t j = 0; j < tile.columns; j++) {
        UNROLLED
        for (size_t i = 0; i < tile.rows; i++)
            even[j][i] += odd[j][i];
    }
    blocks_gemv_store(gemm, tile, even);
}

typedef void gemv_kernel(const cpu_quantized_gemm_args *, const void *state, gemv_tile);

/* For a few rows: the blocks are read in place. */
INLINE void blocks_gemv(const cpu_quantized_gemm_args *gemm, gemv_kernel *multiply,
                        const void *state, bool has_streams)
{
    size_t spacing = gemv_stream_lines(gemm->m, gemm->n, has_streams), column;
    gemv_open_streams(gemm->b, spacing * gemm->b_stride);
    for (column = 0; column < spacing; column++)
        multiply(gemm, state, (gemv_tile){0, 1, column, GEMV_STREAMS, spacing});
    for (column *= GEMV_STREAMS; column < gemm->n; column++) {
        size_t row = 0;
        for (; row + GEMV_ROWS <= gemm->m; row += GEMV_ROWS)
            multiply(gemm, state, (gemv_tile){row, GEMV_ROWS, column, 1, 1});
        for (; row + 2 <= gemm->m; row += 2)
            multiply(gemm, state, (gemv_tile){row, 2, column, 1, 1});
        if (row < gemm->m)
            multiply(gemm, state, (gemv_tile){row, 1, column, 1, 1});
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
        blocks_gemv(gemm, blocks_gemv_multiply, &(const tn_dtype){dtype}, gemv_needs_streams());   \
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
