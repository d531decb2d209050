/* Products with few rows, as in decoding. Each number of the right factor is used so few times
 * that packing would not repay itself, so it is read where it lies, at the speed of memory. */
#ifndef CPU_VECTOR_UNPACKED_H
#define CPU_VECTOR_UNPACKED_H

#include "cpu/vector/cells.h"

enum {
    STREAMS = 4 /* lines read side by side, so that several sums are in flight */
};

/* `rows` x `columns` elements of c, both constants, when the right factor is CPU_BY_LINE. */
INLINE void dot_lines(const cpu_product *product, source left, source right, cpu_tile tile)
{

    vector sums[2][STREAMS] = {0};
    for (size_t k = 0; k < product->depth; k += LANES) {
        size_t depth = product->depth - k;
        vector x[2];
        UNROLLED
        for (size_t i = 0; i < tile.rows; i++)
            x[i] = cells_along(left, (tile.row + i) * left.stride + k, depth);
        UNROLLED
        for (size_t j = 0; j < tile.columns; j++) {
            size_t index = (tile.column + j) * right.stride + k;
            prefetch(right, index + STREAMS * right.stride, LANES);
            vector numbers = cells_along(right, index, depth);
            UNROLLED
            for (size_t i = 0; i < tile.rows; i++)
                sums[i][j] = fused(x[i], numbers, sums[i][j]);
        }
    }
    UNROLLED
    for (size_t i = 0; i < tile.rows; i++) {
        float *c = product->c + (tile.row + i) * product->stride + tile.column;
        UNROLLED
        for (size_t j = 0; j < tile.columns; j++)
            c[j] = sum_of_lanes(sums[i][j]) + (product->accumulate ? c[j] : 0);
    }
}

INLINE void multiply_by_line(const cpu_product *product, source left, tn_dtype dtype, bool round)
{
    source right = {product->right.data, product->right.stride, dtype, round};
    size_t column = 0, row;
    for (; column + STREAMS <= product->columns; column += STREAMS) {
        for (row = 0; row + 2 <= product->rows; row += 2)
            dot_lines(product, left, right, (cpu_tile){row, 2, column, STREAMS});
        if (row < product->rows)
            dot_lines(product, left, right, (cpu_tile){row, 1, column, STREAMS});
    }
    for (; column < product->columns; column++)
        for (row = 0; row < product->rows; row++)
            dot_lines(product, left, right, (cpu_tile){row, 1, column, 1});
}

/* One row of c in up to STREAMS vectors of columns, when the right factor is CPU_BY_DEPTH. */
static void combine_rows(const cpu_product *product, source left, size_t row, size_t column)
{
    source right = {product->right.data, product->right.stride, product->right.dtype, left.round};
    const float *weights = (const float *)left.data + row * left.stride;
    size_t columns = product->columns - column;
    vector sums[STREAMS] = {0};
    for (size_t k = 0; k < product->depth; k++) {
        vector x = left.round ? round_to_bf16(splat(weights[k])) : splat(weights[k]);
        size_t index = k * right.stride + column;
        UNROLLED
        for (size_t j = 0; j < STREAMS; j++)
            if (j * LANES < columns)
                sums[j] =
                    fused(x, cells_along(right, index + j * LANES, columns - j * LANES), sums[j]);
    }
    float *c = product->c + row * product->stride + column;
    for (size_t j = 0; j < tn_min(columns, STREAMS * LANES); j += LANES) {
        vector sum = sums[j / LANES];
        store(c + j, product->accumulate ? sum + load(c + j, columns - j) : sum, columns - j);
    }
}

/* The left factor is fp32 and CPU_BY_LINE; the right one is numbers of any type. */
static void multiply_unpacked(const cpu_product *product, bool round)
{
    source left = {product->left.data, product->left.stride, TN_F32, round};
    tn_dtype dtype = product->right.dtype;
    if (product->right.layout == CPU_BY_DEPTH) {
        for (size_t row = 0; row < product->rows; row++)
            for (size_t column = 0; column < product->columns; column += STREAMS * LANES)
                combine_rows(product, left, row, column);
    } else if (dtype == TN_BF16) {
        multiply_by_line(product, left, TN_BF16, false);
    } else if (dtype == TN_F16) {
        multiply_by_line(product, left, TN_F16, round);
    } else {
        multiply_by_line(product, left, TN_F32, round);
    }
}

#endif
