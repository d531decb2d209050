/* Products of a few rows whose right factor is CPU_BY_DEPTH, read where it lies. Each of its
 * numbers is used so few times that packing would not repay itself. */
#ifndef CPU_VECTOR_GEMV_TRANSPOSED_H
#define CPU_VECTOR_GEMV_TRANSPOSED_H

#include "cpu/vector/cells.h"

enum {
    STREAMS = 8 /* vectors read side by side, so that several sums are in flight */
};

/* One row of c in up to STREAMS vectors of columns. */
INLINE void combine_rows(const cpu_gemm_args *product, source right, bool round, size_t row,
                         size_t column, size_t columns)
{
    const float *weights = (const float *)product->left.data + row * product->left.stride;
    vector sums[STREAMS] = {0};
    for (size_t k = 0; k < product->depth; k++) {
        vector x = round ? round_to_bf16(splat(weights[k])) : splat(weights[k]);
        size_t index = k * right.stride + column;
        UNROLLED
        for (size_t j = 0; j < STREAMS; j++)
            if (j * LANES < columns)
                sums[j] =
                    fused(x, cells_along(right, index + j * LANES, columns - j * LANES), sums[j]);
    }
    float *c = product->c + row * product->stride + column;
    UNROLLED
    for (size_t j = 0; j < STREAMS; j++) {
        size_t count = columns - tn_min(j * LANES, columns);
        float *to = c + j * LANES;
        store(to, product->accumulate ? sums[j] + load(to, count) : sums[j], count);
    }
}

/* The left factor is fp32 and CPU_BY_LINE; the right one is numbers of any type. */
static void gemv_transposed(const cpu_gemm_args *product, bool round)
{
    source right = {product->right.data, product->right.stride, product->right.dtype, round};
    size_t whole = STREAMS * LANES;
    for (size_t row = 0; row < product->rows; row++) {
        for (size_t column = 0; column < product->columns; column += whole) {
            size_t columns = product->columns - column;
            if (columns >= whole && right.dtype == TN_F32 && !round)
                combine_rows(product, plain_source(right, TN_F32), false, row, column, whole);
            else if (columns >= whole && right.dtype == TN_BF16)
                combine_rows(product, plain_source(right, TN_BF16), round, row, column, whole);
            else
                combine_rows(product, right, round, row, column, columns);
        }
    }
}

#endif
