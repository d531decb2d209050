/* Products of a few rows whose right factor is CPU_BY_DEPTH, read where it lies. Each of its
 * numbers is used so few times that packing would not repay itself. */
#ifndef CPU_VECTOR_UNPACKED_H
#define CPU_VECTOR_UNPACKED_H

#include "cpu/vector/cells.h"

enum {
    STREAMS = 4 /* vectors read side by side, so that several sums are in flight */
};

/* One row of c in up to STREAMS vectors of columns. */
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
    for (size_t row = 0; row < product->rows; row++)
        for (size_t column = 0; column < product->columns; column += STREAMS * LANES)
            combine_rows(product, left, row, column);
}

#endif
