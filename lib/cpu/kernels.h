/* What an instruction set supplies: the innermost loops, each run by one thread on data in cache.
 *
 * They are written once, in vector/, and compiled once in each set's folder. The files beside this
 * one split the operations into tiles and call them. */
#ifndef CPU_KERNELS_H
#define CPU_KERNELS_H

#include "backend/dropout.h"
#include "base/size.h"
#include "cpu/general.h"
#include "cpu/prefetch.h"
#include "cpu/quantized_kernels.h"

/* A GEMM multiplies A, [M, K], by B, [K, N]. The same code packs both, so an operand has `lines`
 * (A's M rows, or B's N columns) and a `depth` (K). Packing turns its numbers into cells of 32
 * bits: one float, or two bf16 that are neighbours in K. Cells are padded with zeros. */
typedef enum cpu_layout {
    CPU_K_MAJOR,  /* numbers, [lines, stride]: K is contiguous */
    CPU_MN_MAJOR, /* numbers, [depth, stride]: M or N is contiguous */
    CPU_CELLS,    /* cells, [lines, stride]; for A only */
    CPU_PANELS,   /* cells, [lines / panel_lines, stride, panel_lines] */
    /* Likewise in int8, as int8_kernels.h has it. A view of these begins at depth 0. */
    CPU_INT8_ROWS,
    CPU_INT8_PANELS,
} cpu_layout;

/* Where an operand lies, and how. */
typedef struct cpu_view {
    const void *data;
    cpu_layout layout;
    size_t stride;
    tn_dtype dtype; /* of numbers; fp32 if left out */
} cpu_view;

/* Whether a GEMM with this B is taken in integers. MN-major quantized weights are widened. */
static inline bool cpu_is_integer(cpu_view view)
{
    return view.layout == CPU_K_MAJOR && tn_dtype_is_quantized(view.dtype);
}

static inline bool cpu_is_packed(cpu_view view)
{
    return view.layout != CPU_K_MAJOR && view.layout != CPU_MN_MAJOR;
}

/*     c[i][j] = sum_k a(line i, depth k) * b(line j, depth k) */
typedef struct cpu_gemm_args {
    float *c; /* [m, stride] */
    size_t stride;
    bool accumulate;
    cpu_view a, b;
    size_t m, n, k;
} cpu_gemm_args;

typedef struct cpu_packing {
    float *cells;
    size_t stride; /* of the cells, in the sense of their layout */
    cpu_view from;
    size_t lines, depth;
    bool round; /* to bf16, even if a cell holds a float */
} cpu_packing;

/* The packing and GEMM kernels for one kind of cell. */
typedef struct cpu_gemm_kernels {
    size_t panel_lines;                      /* divides 32 */
    size_t cell_depth;                       /* numbers in a cell */
    void (*pack_cells)(const cpu_packing *); /* from CPU_K_MAJOR */
    void (*pack_panels)(const cpu_packing *);
    /* A is cells, panels, or MN-major floats; B is panels. */
    void (*macrokernel)(const cpu_gemm_args *, cpu_prefetcher *);
    /* A is a few rows of cells; B is K-major numbers. */
    void (*gemv)(const cpu_gemm_args *, bool round);
} cpu_gemm_kernels;

/* A rectangle of a matrix. */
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

/* A linear layer's x weight^T, before the epilogue. If gated, `sums` are the gates. */
typedef struct cpu_linear_sums {
    const tn_linear_args *args;
    float *sums, *values; /* [rows, stride]; `sums` may be y */
    size_t stride;
} cpu_linear_sums;

/* A tile of a softmax's inputs. Row i sees its first `visible + i` columns; the rest are masked. */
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

enum {
    CPU_SPAN_KEYS = 32,
    CPU_KEYS_AT_ONCE = 4, /* divides that */
};

/* One query, and a few successive keys with their values. */
typedef struct cpu_key_span {
    float *y;       /* [heads, head_size] */
    float *weights; /* [heads, CPU_SPAN_KEYS] */
    const float *q; /* [heads, head_size] */
    const void *k, *v;
    tn_dtype dtype; /* of those two: fp32 or f16 */
    /* Where each key begins in k. The next few are there to be prefetched, and past the sequence's
     * end its last is repeated. */
    size_t offsets[CPU_SPAN_KEYS + CPU_KEYS_AT_ONCE];
    size_t keys, kv_heads, group, head_size; /* heads = kv_heads * group */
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
    void (*narrow)(uint16_t *to, tn_dtype dtype, const float *from, size_t count);
    void (*widen_scaled)(float *to, tn_matrix from, float view, float offset, size_t count);
    void (*add)(float *to, const float *from, size_t count);
    void (*scale)(float *to, const float *from, float view, float offset, size_t count);
    void (*add_dropped)(float *to, const float *from, float view, const cpu_mask *, size_t count);
    void (*drop)(float *values, const cpu_mask *, size_t count);
    void (*rotate)(float *head, const float *angles, float sign, size_t half);
    float (*sum)(const float *values, size_t count);
    float (*dot)(const float *a, const float *b, size_t count);

    /* vector/linear.h */
    void (*linear_epilogue)(const cpu_linear_sums *, cpu_tile);
    void (*linear_gradient)(const tn_linear_args *, const float *dy, float *dz, size_t row);

    /* vector/activations.h */
    void (*apply_unary)(const tn_unary_args *, size_t first, size_t end);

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
