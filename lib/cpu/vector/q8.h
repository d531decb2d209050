/* Products with q8_0 weights, in integers. The arithmetic is set out in cpu/q8_kernels.h. */
#ifndef CPU_VECTOR_Q8_H
#define CPU_VECTOR_Q8_H

#include "cpu/q8_kernels.h"
#include "cpu/vector/gemv.h"

enum {
    Q8_PARTS = CPU_Q8_CELLS / LANES, /* vectors in a block */
    Q8_TILE_ROWS = 6,                /* a tile has a sum in integers and another in floats */
    Q8_LINES = 2 * LANES,            /* of a panel */
    Q8_BLOCK_FLOATS = (CPU_Q8_CELLS + 1) * Q8_LINES,
};

/* The instruction set defines these two. */
INLINE integers cells_of_bytes(const char *bytes);                    /* 2 * LANES signed ones */
INLINE integers multiply_pairs(integers a, integers b, integers sum); /* both products, added */

/* Rounds a row to whole steps, at most 32767 of them, and returns the step. That is NaN if a number
 * is not finite. */
static float q8_quantize(float *cells, const float *row, size_t depth)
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

INLINE uint16_t scale_bits(const char *block)
{
    uint16_t bits;
    memcpy(&bits, block, sizeof bits);
    return bits;
}

INLINE integers block_part(const char *block, size_t part)
{
    return cells_of_bytes(block + sizeof(uint16_t) + part * 2 * LANES);
}

/* Adds one block's products with `rows` rows, a constant. */
INLINE void q8_stream_block(const char *block, const float *left, size_t left_stride, size_t rows,
                            vector sums[STREAM_ROWS])
{
    vector scale = from_f16((halves){0} + scale_bits(block));
    UNROLLED
    for (size_t i = 0; i < rows; i++) {
        integers exact = {0};
        UNROLLED
        for (size_t part = 0; part < Q8_PARTS; part++) {
            integers x = (integers)load(left + i * left_stride + part * LANES, LANES);
            exact = multiply_pairs(x, block_part(block, part), exact);
        }
        sums[i] = fused(__builtin_convertvector(exact, vector), scale, sums[i]);
    }
}

/* As stream_tile, for one line. */
INLINE void q8_stream_line(const cpu_q8_gemm_args *product, size_t column, size_t row, size_t rows)
{
    const char *block = product->right + column * product->right_bytes;
    size_t left_stride = product->left_stride, blocks = product->blocks;
    const float *left = product->left + row * left_stride;
    vector even[STREAM_ROWS] = {0}, odd[STREAM_ROWS] = {0};
    for (; blocks >= 2; blocks -= 2, block += 2 * CPU_Q8_BYTES, left += 2 * CPU_Q8_CELLS) {
        stream_ahead(block, 0, 1, 0, 2 * CPU_Q8_BYTES);
        q8_stream_block(block, left, left_stride, rows, even);
        q8_stream_block(block + CPU_Q8_BYTES, left + CPU_Q8_CELLS, left_stride, rows, odd);
    }
    if (blocks)
        q8_stream_block(block, left, left_stride, rows, even);
    UNROLLED
    for (size_t i = 0; i < rows; i++) {
        float *c = product->c + (row + i) * product->stride + column;
        float sum = sum_of_lanes(even[i] + odd[i]) * product->steps[(row + i) * left_stride];
        *c = sum + (product->accumulate ? *c : 0);
    }
}

/* For a few rows: the blocks are read where they lie. */
static void q8_multiply_streaming(const cpu_q8_gemm_args *product)
{
    for (size_t column = 0; column < product->columns; column++) {
        size_t row = 0;
        for (; row + STREAM_ROWS <= product->rows; row += STREAM_ROWS)
            q8_stream_line(product, column, row, STREAM_ROWS);
        for (; row + 2 <= product->rows; row += 2)
            q8_stream_line(product, column, row, 2);
        if (row < product->rows)
            q8_stream_line(product, column, row, 1);
    }
}

/* Transposes one block of LANES lines into its place in a panel. Lines past the last repeat it. */
INLINE void q8_pack_block(float *to, const char *first, size_t line_bytes, size_t lines)
{
    uint16_t scales[LANES];
    for (size_t part = 0; part < Q8_PARTS; part++, to += LANES * Q8_LINES) {
        vector square[LANES];
        UNROLLED
        for (size_t i = 0; i < LANES; i++) {
            const char *block = first + tn_min(i, lines - 1) * line_bytes;
            square[i] = (vector)block_part(block, part);
            scales[i] = scale_bits(block);
        }
        transpose(square);
        UNROLLED
        for (size_t i = 0; i < LANES; i++)
            store(to + i * Q8_LINES, square[i], LANES);
    }
    store(to, load_numbers(scales, TN_F16, 0, LANES), LANES);
}

static void q8_pack_panel(const cpu_q8_gemm_args *product, size_t column, float *panel)
{
    for (size_t lane = 0; lane < Q8_LINES; lane += LANES) {
        size_t line = tn_min(column + lane, product->columns - 1), bytes = product->right_bytes;
        const char *first = product->right + line * bytes;
        for (size_t b = 0; b < product->blocks; b++) {
            q8_pack_block(panel + b * Q8_BLOCK_FLOATS + lane, first + b * CPU_Q8_BYTES, bytes,
                          product->columns - line);
        }
    }
}

typedef vector q8_sums[Q8_TILE_ROWS][2];

/* Adds the products of one block of a panel with `rows` rows, a constant. */
INLINE void q8_tile_block(const float *block, const float *left, size_t left_stride, size_t rows,
                          q8_sums sums)
{
    integers exact[Q8_TILE_ROWS][2] = {0};
    for (size_t k = 0; k < CPU_Q8_CELLS; k++, block += Q8_LINES) {
        UNROLLED
        for (size_t i = 0; i < rows; i++) {
            int32_t cell;
            memcpy(&cell, left + i * left_stride + k, sizeof cell);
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

/* Asks for the b'th share of the next panel's lines, in the order of their addresses. */
INLINE void q8_ask_for_next_panel(const cpu_q8_gemm_args *product, size_t column, size_t b)
{
    const char *next = product->right + (column + Q8_LINES) * product->right_bytes;
    for (size_t byte = 0; byte < Q8_LINES * CPU_Q8_BYTES; byte += 64)
        __builtin_prefetch(next + b * Q8_LINES * CPU_Q8_BYTES + byte, 0, 2);
}

/* The micro-kernel: a tile of c, as wide as the panel unless c ends first. */
INLINE void q8_tile(const cpu_q8_gemm_args *product, const float *panel, cpu_tile tile)
{
    size_t left_stride = product->left_stride;
    const float *left = product->left + tile.row * left_stride;
    q8_sums sums = {0};
    for (size_t b = 0; b < product->blocks; b++) {
        if (tile.row == 0)
            q8_ask_for_next_panel(product, tile.column, b);
        q8_tile_block(panel + b * Q8_BLOCK_FLOATS, left + b * CPU_Q8_CELLS, left_stride, tile.rows,
                      sums);
    }
    UNROLLED
    for (size_t i = 0; i < tile.rows; i++) {
        float *c = product->c + (tile.row + i) * product->stride + tile.column;
        UNROLLED
        for (size_t j = 0; j < 2; j++) {
            size_t count = tile.columns - tn_min(j * LANES, tile.columns);
            vector sum = sums[i][j] * product->steps[(tile.row + i) * left_stride];
            store(c + j * LANES, product->accumulate ? sum + load(c + j * LANES, count) : sum,
                  count);
        }
    }
}

/* For many rows: each panel is packed, and all the rows go past it. */
static void q8_multiply_packed(const cpu_q8_gemm_args *product, float *panel)
{
    for (size_t column = 0; column < product->columns; column += Q8_LINES) {
        size_t row = 0, columns = product->columns - column;
        q8_pack_panel(product, column, panel);
        for (; row + Q8_TILE_ROWS <= product->rows; row += Q8_TILE_ROWS)
            q8_tile(product, panel, (cpu_tile){row, Q8_TILE_ROWS, column, columns});
        for (; row + 2 <= product->rows; row += 2)
            q8_tile(product, panel, (cpu_tile){row, 2, column, columns});
        if (row < product->rows)
            q8_tile(product, panel, (cpu_tile){row, 1, column, columns});
    }
}

#define Q8_KERNELS                                                                                 \
    {                                                                                              \
        q8_quantize, q8_multiply_streaming, q8_multiply_packed                                     \
    }

#endif
