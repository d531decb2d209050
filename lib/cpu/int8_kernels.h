/* What an instruction set supplies for GEMM in int8.
 *
 * A few channels can be hundreds of times the rest, and would leave the others no bits. So both
 * operands are first multiplied along K, a block at a time, by one orthogonal matrix: fixed signs
 * and then the Hadamard transform, as in QuaRot and HALO. That spreads each number over its block
 * and leaves the product unchanged. Then each slice of a line is rounded to integers from -127 to
 * 127, times one scale:
 *
 *     c[i][j] = sum_s scale_a[i][s] scale_b[j][s] (sum_{k in slice s} a[i][k] b[j][k])
 *
 * The inner sum is exact, and a line's integers depend on no other line.
 *
 * A line is its cells, of four integers each, and then two more cells for each slice: its scale,
 * and for B the sum that undoes the offset of an unsigned A. */
#ifndef CPU_INT8_KERNELS_H
#define CPU_INT8_KERNELS_H

#include "cpu/kernels.h"

enum {
    CPU_INT8_BLOCK = 64,  /* numbers rotated together; K is padded to whole blocks with zeros */
    CPU_INT8_SLICE = 640, /* the most numbers that share a scale */
    CPU_INT8_PANEL = 16,  /* lines */
    CPU_INT8_BAND = 128,  /* the most lines that are packed at once */
    CPU_INT8_SCRATCH = CPU_INT8_SLICE * (CPU_INT8_BAND + 16), /* floats that packing needs */
};

/* How a line is cut. The slices are equal, but for a shorter last one. */
typedef struct cpu_int8_slicing {
    size_t cells, slice_cells, slices;
} cpu_int8_slicing;

static inline cpu_int8_slicing cpu_int8_slicing_of(size_t depth)
{
    size_t blocks = tn_divide_up(depth, CPU_INT8_BLOCK), block_cells = CPU_INT8_BLOCK / 4;
    size_t slice = tn_divide_up(blocks, tn_divide_up(depth, CPU_INT8_SLICE));
    return (cpu_int8_slicing){blocks * block_cells, slice * block_cells,
                              tn_divide_up(blocks, slice)};
}

/* One slice of up to CPU_INT8_BAND lines. */
typedef struct cpu_int8_packing {
    float *cells, *scales; /* of the first line */
    size_t stride;         /* of the cells */
    const float *from;     /* the first line's first number */
    size_t from_stride, lines, depth;
    bool is_a;
    float *scratch;
} cpu_int8_packing;

typedef struct cpu_int8_kernels {
    void (*pack_rows)(const cpu_int8_packing *);     /* CPU_K_MAJOR to CPU_INT8_ROWS */
    void (*pack_k_major)(const cpu_int8_packing *);  /* to CPU_INT8_PANELS */
    void (*pack_mn_major)(const cpu_int8_packing *); /* likewise */
    void (*macrokernel)(const cpu_gemm_args *, cpu_prefetcher *);
} cpu_int8_kernels;

extern const cpu_int8_kernels cpu_portable_int8_kernels, cpu_avx2_int8_kernels,
    cpu_avx_vnni_int8_kernels, cpu_avx512_vnni_int8_kernels, cpu_neon_dotprod_int8_kernels;

#endif
