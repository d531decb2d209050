/* GEMV: the linear layer for a few rows, as in decoding. */
#ifndef CPU_GEMV_H
#define CPU_GEMV_H

#include "cpu/gemm.h"

/* The weight's rows from `first` on, as B: as many before `end` as lie in one row block. */
static inline cpu_operand cpu_weight_rows(const tn_linear_args *args, size_t first, size_t end)
{
    const tn_row_block *block = args->weight;
    size_t row = first;
    for (; row >= block->rows; block++)
        row -= block->rows;
    tn_matrix matrix = block->matrix;
    const char *data = (const char *)matrix.data + tn_dtype_bytes(matrix.dtype, row * args->inputs);
    return (cpu_operand){{data, CPU_K_MAJOR, args->inputs, matrix.dtype},
                         tn_min(end - first, block->rows - row),
                         args->inputs};
}

/* Whether cpu_linear_gemv takes this call. */
bool cpu_is_gemv(const tn_linear_args *args);

tn_status cpu_linear_gemv(cpu_device *device, const tn_linear_args *args) TN_CHECKED;

#endif
