/* Products with few rows, as in decoding. Each number of the right factor is used so few times
 * that packing would not repay itself, so it is read where it lies, at the speed of memory. */
#ifndef CPU_VECTOR_UNPACKED_H
#define CPU_VECTOR_UNPACKED_H

#include "cpu/vector/cells.h"

enum {
    STREAMS = 4 /* sums in flight at once */
};

/* One row of c in `columns` columns, a constant, when the right factor is CPU_BY_LINE. */
INLINE void dot_lines(const cpu_product *product, source left, source right, size_t row,
                      size_t column, size_t columns)
{
    vector sums[STREAMS] = {0};
    for (size_t k = 0; k < product->depth; k += LANES) {
        size_t depth = product->depth - k;
        vector x = cells_along(left, row * left.stride + k, depth);
        UNROLLED
        for (size_t j = 0; j < columns; j++)
            sums[j] = fused(x, cells_along(right, (column + j) * right.stride + k, depth), sums[j]);
    }
    float *c = product->c + row * product->stride + column;
    UNROLLED
    for (size_t j = 0; j < columns; j++)
        c[j] = sum_of_lanes(sums[j]) + (product->accumulate ? c[j] : 0);
}

INLINE void multiply_by_line(const cpu_product *product, source left, tn_dtype dtype, bool round)
{
    source right = {product->right.data, product->right.stride, dtype, round};
    size_t column = 0;
    for (; column + STREAMS <= product->columns; column += STREAMS)
        for (size_t row = 0; row < product->rows; row++)
            dot_lines(product, left, right, row, column, STREAMS);
    for (; column < product->columns; column++)
        for (size_t row = 0; row < product->rows; row++)
            dot_lines(product, left, right, row, column, 1);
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
