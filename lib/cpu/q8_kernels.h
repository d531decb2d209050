/* What an instruction set supplies for products whose right factor is q8_0.
 *
 * They are taken in integers. Each row of the left factor is rounded to 16-bit integers times one
 * step, each block's 32 products are summed exactly, and only that sum becomes a float:
 *
 *     c[i][j] = step[i] * sum_b scale[j][b] * (sum_{k in block b} integer[i][k] * byte[j][k])
 *
 * Eight bits would not do on the left, where a few channels can be hundreds of times the rest. */
#ifndef CPU_Q8_KERNELS_H
#define CPU_Q8_KERNELS_H

#include "base/q8_0.h"

#include <stdbool.h>

enum {
    CPU_Q8_BYTES = 2 + TN_Q8_BLOCK, /* of a block: its f16 scale, then its bytes */
    CPU_Q8_CELLS = TN_Q8_BLOCK / 2, /* of a block: a cell is two integers, neighbours in depth */
    /* In a panel, each block is CPU_Q8_CELLS rows of cells and then a row of scales. */
    CPU_Q8_PANEL_LINES = 32,
    CPU_Q8_PANEL_FLOATS = (CPU_Q8_CELLS + 1) * CPU_Q8_PANEL_LINES, /* the most for one block */
};

typedef struct cpu_q8_gemm_args {
    float *c; /* [rows, stride] */
    size_t stride;
    bool accumulate;
    const float *left, *steps; /* cells, [rows, left_stride]; the steps have that stride too */
    size_t left_stride;
    const char *right; /* blocks, [columns, right_bytes] */
    size_t right_bytes;
    size_t rows, columns, blocks;
} cpu_q8_gemm_args;

/* Each is described in vector/q8.h. */
typedef struct cpu_q8_kernels {
    float (*quantize)(float *cells, const float *row, size_t depth);
    void (*gemv)(const cpu_q8_gemm_args *);
    void (*multiply_packed)(const cpu_q8_gemm_args *, float *panel);
} cpu_q8_kernels;

extern const cpu_q8_kernels cpu_avx512_vnni_kernels;

#endif
