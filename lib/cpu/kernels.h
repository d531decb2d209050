/* What an instruction set supplies: the innermost loops, each run by one thread on data in cache.
 *
 * They are written once, in vector/, and compiled once in each set's folder. The files beside this
 * one cut the operations into tiles and call them. */
#ifndef CPU_KERNELS_H
#define CPU_KERNELS_H

#include "backend/dropout.h"
#include "base/size.h"
#include "cpu/general.h"
#include "cpu/prefetch.h"
#include "cpu/quantized_kernels.h"

/* A factor of a product has lines (rows of the left one, columns of the right) and a depth, which
 * is summed over. Packing turns its numbers into cells of 32 bits: one float, or two bf16 that are
 * neighbours in depth. Cells are padded with zeros. */
typedef enum cpu_layout {
    CPU_BY_LINE,  /* numbers, [lines, stride] with depth along a row */
    CPU_BY_DEPTH, /* numbers, [depth, stride] with lines along a row */
    CPU_CELLS,    /* cells, [lines, stride]; for the left factor only */
    CPU_PANELS,   /* cells, [lines / panel_lines, stride, panel_lines] */
} cpu_layout;

typedef struct cpu_factor {
    const void *data;
    cpu_layout layout;
    size_t stride;
    tn_dtype dtype; /* of numbers; fp32 if left out */
} cpu_factor;

/* Whether a GEMM with this as B is taken in integers. By depth, quantized weights are widened. */
static inline bool cpu_is_integer(cpu_factor factor)
{
    return factor.layout == CPU_BY_LINE && tn_dtype_is_quantized(factor.dtype);
}

static inline bool cpu_is_packed(cpu_factor factor)
{
    return factor.layout == CPU_CELLS || factor.layout == CPU_PANELS;
}

/*     c[i][j] = sum_k left(line i, depth k) * right(line j, depth k) */
typedef struct cpu_gemm_args {
    float *c; /* [rows, stride] */
    size_t stride;
    bool accumulate;
    cpu_factor left, right;
    size_t rows, columns, depth;
} cpu_gemm_args;

typedef struct cpu_packing {
    float *cells;
    size_t stride; /* of the cells, in the sense of their layout */
    cpu_factor from;
    size_t lines, depth;
    bool round; /* to bf16, even if a cell holds a float */
} cpu_packing;

/* One kind of cell: how to make them, and how to multiply them. */
typedef struct cpu_gemm_kernels {
    size_t panel_lines;                      /* divides 32 */
    size_t cell_depth;                       /* numbers in a cell */
    void (*pack_cells)(const cpu_packing *); /* from CPU_BY_LINE */
    void (*pack_panels)(const cpu_packing *);
    /* The left factor is cells, panels, or floats by depth; the right one is panels. */
    void (*multiply)(const cpu_gemm_args *, cpu_prefetcher *);
    /* The left factor is a few rows of cells, and the right one numbers by line. */
    void (*gemv)(const cpu_gemm_args *, bool round);
} cpu_gemm_kernels;

/* A part of a matrix. */
typedef struct cpu_tile {
    size_t row, rows, column, columns;
} cpu_tile;

/* The dropout mask of one row, from `channel` on. */
typedef struct cpu_mask {
    uint32_t key, threshold, channel;
    float scale; /* of what is kept */
} cpu_mask;

static inline cpu_mask cpu_mask_of(const tn_dropout *dropout, size_t row, size_t head,
                                   size_t channel)
{
    if (dropout->rate == 0)
        return (cpu_mask){.scale = 1};
    return (cpu_mask){.key = tn_dropout_row_key(dropout, row, (uint32_t)head),
                      .threshold = tn_dropout_threshold(dropout->rate),
                      .channel = (uint32_t)channel,
                      .scale = 1 / (1 - dropout->rate)};
}

/* A linear layer's products, before the bias. Those of SwiGLU come in two halves. */
typedef struct cpu_linear_sums {
    const tn_linear_args *args;
    float *sums, *values; /* [rows, stride]; `sums` may be y */
    size_t stride;
} cpu_linear_sums;

/* A tile of a softmax's arguments. Row i has its first `visible + i` columns, or all, or none. */
typedef struct cpu_scores {
    float *data; /* [rows, stride] */
    size_t rows, columns, stride;
    ptrdiff_t visible;
    float scale; /* positive */
} cpu_scores;

/* One query's row of a tile, in attention's backward. */
typedef struct cpu_score_gradients {
    float *scores;    /* in: q k^T; out: the probabilities after dropout */
    float *gradients; /* in: dy v^T; out: the gradient of q k^T */
    size_t visible, columns;
    float scale, log_sum, expected;
    cpu_mask mask;
} cpu_score_gradients;

/* One query, and a few successive rows of keys and values. */
typedef struct cpu_key_span {
    float *y;                                        /* [heads, head_size] */
    float *weights;                                  /* [heads, keys] */
    const float *q;                                  /* [heads, head_size] */
    const float *k, *v;                              /* [keys, stride] */
    size_t keys, stride, kv_heads, group, head_size; /* heads = kv_heads * group */
} cpu_key_span;

static inline size_t cpu_visible(const cpu_scores *scores, size_t row)
{
    ptrdiff_t visible = scores->visible + (ptrdiff_t)row;
    return visible < 0 ? 0 : tn_min((size_t)visible, scores->columns);
}

/* Each is described where it is defined. */
typedef struct cpu_kernels {
    cpu_gemm_kernels floats;
    cpu_quantized_kernels quantized;
    void (*gemv_transposed)(const cpu_gemm_args *, bool round);

    /* vector/rows.h */
    void (*widen)(float *to, const void *from, tn_dtype dtype, size_t count);
    void (*widen_scaled)(float *to, tn_matrix from, float factor, float offset, size_t count);
    void (*add)(float *to, const float *from, size_t count);
    void (*scale)(float *to, const float *from, float factor, float offset, size_t count);
    void (*add_dropped)(float *to, const float *from, float factor, const cpu_mask *, size_t count);
    void (*drop)(float *values, const cpu_mask *, size_t count);
    void (*rotate)(float *head, const float *angles, float sign, size_t half);
    float (*sum)(const float *values, size_t count);
    float (*dot)(const float *a, const float *b, size_t count);

    /* vector/linear.h */
    void (*finish_linear)(const cpu_linear_sums *, cpu_tile);
    void (*linear_gradient)(const tn_linear_args *, const float *dy, float *dz, size_t row);

    /* vector/activations.h */
    void (*apply_curve)(const tn_curve_args *, size_t first, size_t end);

    /* vector/norm.h */
    void (*norm)(const tn_norm_args *, size_t row);
    void (*norm_backward)(const tn_norm_args *, const tn_norm_gradients *, size_t row,
                          float *dweight, float *dbias);

    /* vector/softmax.h */
    void (*raise_maxima)(const cpu_scores *, float *maxima);
    void (*exponentiate)(const cpu_scores *, const float *maxima, float *sums);
    void (*score_gradients)(const cpu_score_gradients *);

    /* vector/attention_decode.h */
    void (*score_keys)(const cpu_key_span *);
    void (*weigh_values)(const cpu_key_span *);

    /* vector/update.h */
    double (*sum_squares)(const float *values, size_t count);
    void (*update)(const tn_update_args *, float clipping, size_t first, size_t count);
} cpu_kernels;

extern const cpu_kernels cpu_portable_kernels, cpu_avx2_kernels, cpu_avx512_kernels,
    cpu_neon_kernels;
extern const cpu_gemm_kernels cpu_avx512_bf16_gemm_kernels;

#endif
