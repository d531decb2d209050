/* The kernels for q8_0 weights. */
#ifndef CPU_VECTOR_Q8_0_H
#define CPU_VECTOR_Q8_0_H

#include "base/q8_0.h"
#include "cpu/vector/quantized.h"

_Static_assert((int)TN_Q8_BLOCK == CPU_QUANT_BLOCK, "the kernels' block size");

INLINE uint16_t q8_0_scale(const char *block)
{
    uint16_t bits;
    memcpy(&bits, block, sizeof bits);
    return bits;
}

INLINE integers q8_0_cells(const char *block, size_t part)
{
    return cells_of_bytes(block + sizeof(uint16_t) + part * 2 * LANES);
}

static void q8_0_widen_row(float *to, const void *from, size_t count)
{
    const char *block = from;
    for (size_t first = 0; first < count; first += TN_Q8_BLOCK, block += TN_Q8_BLOCK_BYTES) {
        float scale = from_f16((halves){0} + q8_0_scale(block))[0];
        int8_t bytes[TN_Q8_BLOCK]; /* a copy cannot alias `to`, so the compiler vectorizes */
        memcpy(bytes, block + sizeof(uint16_t), sizeof bytes);
        for (size_t i = 0; i < TN_Q8_BLOCK; i++)
            to[first + i] = scale * bytes[i];
    }
}

/* Adds one block's products with `rows` rows, a constant. */
INLINE void q8_0_gemv_block(const char *block, const float *a, size_t a_stride, size_t rows,
                            vector sums[GEMV_ROWS])
{
    vector scale = from_f16((halves){0} + q8_0_scale(block));
    UNROLLED
    for (size_t i = 0; i < rows; i++) {
        integers exact = {0};
        UNROLLED
        for (size_t part = 0; part < BLOCK_VECTORS; part++) {
            integers x = (integers)load(a + i * a_stride + part * LANES, LANES);
            exact = multiply_pairs(x, q8_0_cells(block, part), exact);
        }
        sums[i] = fused(__builtin_convertvector(exact, vector), scale, sums[i]);
    }
}

/* As gemv_tile, for one line. */
INLINE void q8_0_gemv_line(const cpu_quantized_gemm_args *gemm, size_t column, size_t row,
                           size_t rows)
{
    const char *block = gemm->b + column * gemm->b_stride;
    size_t a_stride = gemm->a_stride, blocks = gemm->blocks;
    const float *a = gemm->a + row * a_stride;
    vector even[GEMV_ROWS] = {0}, odd[GEMV_ROWS] = {0};
    for (; blocks >= 2; blocks -= 2, block += 2 * TN_Q8_BLOCK_BYTES, a += 2 * CPU_QUANT_CELLS) {
        gemv_prefetch(block, 0, 1, 0, 2 * TN_Q8_BLOCK_BYTES);
        q8_0_gemv_block(block, a, a_stride, rows, even);
        q8_0_gemv_block(block + TN_Q8_BLOCK_BYTES, a + CPU_QUANT_CELLS, a_stride, rows, odd);
    }
    if (blocks)
        q8_0_gemv_block(block, a, a_stride, rows, even);
    UNROLLED
    for (size_t i = 0; i < rows; i++) {
        float *c = gemm->c + (row + i) * gemm->stride + column;
        float sum = sum_of_lanes(even[i] + odd[i]) * gemm->steps[(row + i) * a_stride];
        *c = sum + (gemm->accumulate ? *c : 0);
    }
}

/* For a few rows: the blocks are read in place. */
static void q8_0_gemv(const cpu_quantized_gemm_args *gemm)
{
    for (size_t column = 0; column < gemm->n; column++) {
        size_t row = 0;
        for (; row + GEMV_ROWS <= gemm->m; row += GEMV_ROWS)
            q8_0_gemv_line(gemm, column, row, GEMV_ROWS);
        for (; row + 2 <= gemm->m; row += 2)
            q8_0_gemv_line(gemm, column, row, 2);
        if (row < gemm->m)
            q8_0_gemv_line(gemm, column, row, 1);
    }
}

/* Transposes one block of LANES lines into its place in a panel. Lines past the last repeat it. */
INLINE void q8_0_pack_block(float *to, const char *first, size_t line_bytes, size_t lines)
{
    uint16_t scales[LANES];
    for (size_t part = 0; part < BLOCK_VECTORS; part++, to += LANES * QUANT_LINES) {
        vector square[LANES];
        UNROLLED
        for (size_t i = 0; i < LANES; i++) {
            const char *block = first + tn_min(i, lines - 1) * line_bytes;
            square[i] = (vector)q8_0_cells(block, part);
            scales[i] = q8_0_scale(block);
        }
        transpose(square);
        UNROLLED
        for (size_t i = 0; i < LANES; i++)
            store(to + i * QUANT_LINES, square[i], LANES);
    }
    store(to, load_numbers(scales, TN_F16, 0, LANES), LANES);
}

static void q8_0_pack_panel(const cpu_quantized_gemm_args *gemm, size_t column, float *panel)
{
    for (size_t lane = 0; lane < QUANT_LINES; lane += LANES) {
        size_t line = tn_min(column + lane, gemm->n - 1), bytes = gemm->b_stride;
        const char *first = gemm->b + line * bytes;
        for (size_t index = 0; index < gemm->blocks; index++) {
            q8_0_pack_block(panel + index * QUANT_BLOCK_FLOATS + lane,
                            first + index * TN_Q8_BLOCK_BYTES, bytes, gemm->n - line);
        }
    }
}

static void q8_0_gemm(const cpu_quantized_gemm_args *gemm, float *panel)
{
    quantized_gemm(gemm, panel, q8_0_pack_panel, TN_Q8_BLOCK_BYTES);
}

#endif
