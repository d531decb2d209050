/* GEMV whose B is CPU_MN_MAJOR, read in place. Each of its numbers is used so few times that
 * packing would not pay. */
#ifndef CPU_VECTOR_GEMV_TRANSPOSED_H
#define CPU_VECTOR_GEMV_TRANSPOSED_H

#include "cpu/vector/cells.h"

enum {
    COLUMN_VECTORS = 8 /* vectors read side by side, so that several sums are in flight */
};

/* One row of c in up to COLUMN_VECTORS vectors of columns. */
INLINE void combine_rows(const cpu_gemm_args *gemm, source b, bool round, size_t row, size_t column,
                         size_t columns)
{
    const float *weights = (const float *)gemm->a.data + row * gemm->a.stride;
    vector sums[COLUMN_VECTORS] = {0};
    for (size_t k = 0; k < gemm->k; k++) {
        vector x = round ? round_to_bf16(splat(weights[k])) : splat(weights[k]);
        size_t index = k * b.stride + column;
        UNROLLED
        for (size_t j = 0; j < COLUMN_VECTORS; j++)
            if (j * LANES < columns)
                sums[j] =
                    fused(x, cells_k_major(b, index + j * LANES, columns - j * LANES), sums[j]);
    }
    float *c = gemm->c + row * gemm->stride + column;
    UNROLLED
    for (size_t j = 0; j < COLUMN_VECTORS; j++) {
        size_t count = columns - tn_min(j * LANES, columns);
        float *to = c + j * LANES;
        store(to, gemm->accumulate ? sums[j] + load(to, count) : sums[j], count);
    }
}

/* A is fp32 and CPU_K_MAJOR; B is of any float type. */
static void gemv_transposed(const cpu_gemm_args *gemm, bool round)
{
    source b = {gemm->b.data, gemm->b.stride, gemm->b.dtype, round};
    size_t whole = COLUMN_VECTORS * LANES;
    for (size_t row = 0; row < gemm->m; row++) {
        for (size_t column = 0; column < gemm->n; column += whole) {
            size_t columns = gemm->n - column;
            if (columns >= whole && b.dtype == TN_F32 && !round)
                combine_rows(gemm, plain_source(b, TN_F32), false, row, column, whole);
            else if (columns >= whole && b.dtype == TN_BF16)
                combine_rows(gemm, plain_source(b, TN_BF16), round, row, column, whole);
            else
                combine_rows(gemm, b, round, row, column, columns);
        }
    }
}

#endif
