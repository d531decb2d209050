/* What an instruction set supplies for quantized weights: a row of kernels for each type.
 *
 * Their GEMM is taken in integers. Each row of A is quantized to 16-bit integers times one step,
 * each block's products are summed exactly, and only that sum becomes a float:
 *
 *     c[i][j] = step[i] * sum_b scale[j][b] * (sum_{k in block b} integer[i][k] * weight[j][k])
 *
 * Eight bits would not do for A, where a few channels can be hundreds of times the rest. */
#ifndef CPU_QUANTIZED_KERNELS_H
#define CPU_QUANTIZED_KERNELS_H

#include "base/dtype.h"

enum {
    CPU_QUANT_BLOCK = 32,                  /* the block size of every type that has a row here */
    CPU_QUANT_CELLS = CPU_QUANT_BLOCK / 2, /* per block: a cell is two integers, neighbours in K */
    /* In a panel, each block is CPU_QUANT_CELLS rows of cells and then a row of scales. */
    CPU_QUANT_PANEL_LINES = 32,
    CPU_QUANT_PANEL_FLOATS = (CPU_QUANT_CELLS + 1) * CPU_QUANT_PANEL_LINES, /* the most per block */
};

typedef struct cpu_quantized_gemm_args {
    float *c; /* [m, stride] */
    size_t stride;
    bool accumulate;
    const float *a, *steps; /* cells, [m, a_stride]; the steps have that stride too */
    size_t a_stride;
    const char *b; /* blocks, [n, b_stride] in bytes */
    size_t b_stride;
    size_t m, n, blocks;
} cpu_quantized_gemm_args;

typedef struct cpu_type_kernels {
    void (*widen)(float *to, const void *from, size_t count); /* as in tn_dtypes, but faster */
    void (*gemv)(const cpu_quantized_gemm_args *);
    void (*gemm)(const cpu_quantized_gemm_args *, float *panel);
} cpu_type_kernels;

typedef struct cpu_quantized_kernels {
    float (*quantize_row)(float *cells, const float *row, size_t depth); /* of A */
    cpu_type_kernels types[TN_DTYPE_COUNT];                              /* none for a float type */
} cpu_quantized_kernels;

extern const cpu_quantized_kernels cpu_avx512_vnni_kernels;

#endif
