/* The operations that a backend computes: what each one means, and its arguments.
 *
 * Every pointer is to device memory, and is at least aligned for its element. Matrices are dense
 * and row-major unless a stride is given; strides count elements. A `void *` holds activations or
 * their gradients, in the device's activation_type. Parameter gradients, biases, norm weights and
 * statistics are always fp32. Every size is at least 1. Outputs do not overlap inputs, and arrive
 * holding garbage, unless a comment says otherwise.
 *
 * A backward call takes the struct that the forward call took, and a struct of gradients. Any
 * tn_gradient may be unwanted, as a frozen parameter's is, and the work for it is then skipped. */
#ifndef BACKEND_OPERATIONS_H
#define BACKEND_OPERATIONS_H

#include "base/dtype.h"

#include <math.h>
#include <stdbool.h>

/* Marks a function that CUDA kernels call too. */
#ifdef __CUDACC__
#define TN_PORTABLE static inline __host__ __device__
#else
#define TN_PORTABLE static inline
#endif

/* A matrix of weights. The CPU takes any type, forward and backward. In either precision, its
 * forward rounds what multiplies a quantized type to 16-bit fixed point, and its backward widens
 * such weights, and goes on as if they were fp32. Another device takes its weight_type, or a
 * quantized type, which it may round to its weight_type. */
typedef struct tn_matrix {
    const void *data;
    tn_dtype dtype;
} tn_matrix;

typedef struct tn_packed_copy {
    void *cells;
    unsigned packings; /* so far */
} tn_packed_copy;

/* Where a backend may keep a frozen weight as its GEMMs read it, rather than pack it for each. The
 * owner starts it as zeros, and gives the cells to `release` if the weight changes or goes. It
 * makes no difference to any result. */
typedef struct tn_packed_weight {
    tn_packed_copy forward, backward;
} tn_packed_weight;

/* Where a gradient goes: added to what is there, or written over it. NULL if it is not wanted. */
typedef struct tn_gradient {
    void *data;
    bool accumulate;
} tn_gradient;

/* Which elements to drop is computed (see dropout.h), never stored. With a rate of 0 the other
 * members are not read. */
typedef struct tn_dropout {
    float rate;
    uint32_t site;            /* tells apart the places in a model that drop */
    const uint64_t *key;      /* [1] a function of seed and step */
    const uint32_t *examples; /* [rows] each row's example in the global batch */
    const int32_t *positions; /* [rows] each row's position in its example */
} tn_dropout;

/*     y[r] = dropout(scale * token_table[tokens[r]] + position_table[positions[r]])
 *
 * Sinusoidal positions are a position table that wants no gradient.
 *
 * With a `stride`, the result is added to y instead, and the rows of y and of its gradient lie that
 * many elements apart. There is then no position table and no dropout. */
typedef struct tn_embedding_args {
    void *y;                  /* [rows, width] */
    const int32_t *tokens;    /* [rows] */
    const int32_t *positions; /* [rows] */
    tn_matrix token_table;    /* [vocabulary, width] */
    tn_matrix position_table; /* [context, width], or none; may be fp32 on any device */
    float scale;
    tn_dropout dropout;
    size_t rows, width, vocabulary, context;
    size_t stride; /* or 0 */
} tn_embedding_args;

/* The orders bring together the rows that add to one table row, so that a single worker can sum
 * them in a fixed order. Without `accumulate`, table rows that were not used become zero. */
typedef struct tn_embedding_gradients {
    const void *y;
    const int32_t *token_order;    /* [rows] the row numbers, sorted by token, then by row */
    const int32_t *position_order; /* [rows] likewise by position */
    tn_gradient token_table, position_table;
} tn_embedding_gradients;

typedef enum tn_norm_kind {
    TN_LAYER_NORM,
    TN_RMS_NORM, /* takes the mean to be 0 */
} tn_norm_kind;

/*     y = (x - mean) * scale * (weight_offset + weight) + bias
 *     scale = 1 / sqrt(mean((x - mean)^2) + epsilon)
 *
 * For QK-norm a row is one head of a token: `heads` rows lie side by side, and the next token's
 * begin `stride` elements later. That holds for x, y and their gradients, and what lies between is
 * not touched. */
typedef struct tn_norm_args {
    void *y;             /* [rows, width] */
    float *statistics;   /* [rows, 2] mean and scale, for backward; or NULL */
    const void *x;       /* [rows, width] */
    const float *weight; /* [width] */
    const float *bias;   /* [width], or NULL */
    tn_norm_kind kind;
    float epsilon, weight_offset;
    size_t rows, width;
    size_t heads, stride; /* both 0 if the rows are dense */
} tn_norm_args;

/* Where a row begins. */
TN_PORTABLE size_t tn_norm_offset(const tn_norm_args *args, size_t row)
{
    if (args->heads == 0)
        return row * args->width;
    return row / args->heads * args->stride + row % args->heads * args->width;
}

/* Accumulating into x is how the residual stream's gradient joins, with no pass of its own. */
typedef struct tn_norm_gradients {
    const void *y;
    tn_gradient x, weight, bias;
    /* [width] the gradient of a bias that was added to x: the column sums of x's, as this call
     * leaves it. Only if x's is wanted, and not on the CPU. */
    tn_gradient x_bias;
} tn_norm_gradients;

typedef enum tn_activation {
    TN_IDENTITY,
    TN_RELU,
    TN_GELU_TANH,
    TN_GELU_ERF,
    TN_SILU,
    TN_RELU_SQUARED,
} tn_activation;

enum {
    TN_ROW_BLOCKS = 3
};

/* Successive rows of a linear layer's weight. Other programs' files keep q, k and v apart, and gate
 * and up, each in a type of its own; as row blocks they are used where they lie. */
typedef struct tn_row_block {
    tn_matrix matrix; /* [rows, inputs] */
    size_t rows;
} tn_row_block;

/* One pair of a LoRA adapter. It belongs to `columns` of z's columns, from `first` on. */
typedef struct tn_lora_pair {
    tn_matrix a; /* [rank, inputs] never quantized */
    tn_matrix b; /* [columns, rank] likewise */
    size_t first, columns;
} tn_lora_pair;

/* LoRA (low-rank adaptation). For each pair, whose columns no other shares:
 *
 *     u = scale x a^T,    z += u b^T */
typedef struct tn_lora_args {
    void *u; /* [rows, count * rank] the pairs' side by side; written, and read by backward */
    tn_lora_pair pairs[TN_ROW_BLOCKS];
    size_t count, rank; /* a count of 0 for no adapter */
    float scale;
} tn_lora_args;

static inline size_t tn_lora_width(const tn_lora_args *lora)
{
    return lora->count * lora->rank;
}

/*     z = x weight^T + bias + LoRA's term
 *     y = residual + dropout(activation(z))
 *
 * If gated, z has twice `outputs` columns, the gates and then the values, and the activation is
 * activation(z[i]) * z[outputs + i]. With TN_SILU that is SwiGLU, and with a GELU, GeGLU. */
typedef struct tn_linear_args {
    void *y;              /* [rows, outputs] */
    void *z;              /* [rows, columns] for backward, if tn_linear_needs_z; or NULL */
    const void *x;        /* [rows, inputs] */
    const float *bias;    /* [columns], or NULL */
    const void *residual; /* [rows, outputs], or NULL */
    /* [columns, inputs] in row blocks, split anywhere. Unused ones come last and have no rows. */
    tn_row_block weight[TN_ROW_BLOCKS];
    tn_packed_weight *packed; /* or NULL */
    tn_lora_args lora;        /* not with float_output */
    tn_activation activation;
    bool gated;
    tn_dropout dropout;
    bool float_output; /* y is fp32; only where y is z (for logits) */
    bool has_z;        /* z is as an earlier call left it, and only y is computed; x is not read */
    size_t rows, inputs, outputs;
    size_t y_stride; /* 0 if y is dense, as it is on the CPU and without float_output */
} tn_linear_args;

static inline size_t tn_linear_columns(const tn_linear_args *args)
{
    return args->gated ? 2 * args->outputs : args->outputs;
}

static inline bool tn_linear_needs_z(const tn_linear_args *args)
{
    return args->gated || args->activation != TN_IDENTITY;
}

/* Whether y is z but for the residual, so that the two have one gradient. */
static inline bool tn_linear_is_plain(const tn_linear_args *args)
{
    return !tn_linear_needs_z(args) && args->dropout.rate == 0;
}

/* Backward may overwrite z, and reads neither y nor the residual. The residual's gradient is y's,
 * so it is left to the caller. It reads x only for LoRA and for the weight's gradient, which is one
 * dense matrix however the weight is split, and the weight only for x's. */
typedef struct tn_linear_gradients {
    const void *y;
    tn_gradient x, weight, bias;
    tn_gradient lora_a[TN_ROW_BLOCKS], lora_b[TN_ROW_BLOCKS];
} tn_linear_gradients;

static inline bool tn_linear_wants_any(const tn_linear_gradients *gradients)
{
    bool wants_any = gradients->x.data || gradients->weight.data || gradients->bias.data;
    for (size_t i = 0; i < TN_ROW_BLOCKS; i++)
        wants_any = wants_any || gradients->lora_a[i].data || gradients->lora_b[i].data;
    return wants_any;
}

/* Which two channels of a head are its pair i. */
typedef enum tn_rope_pairing {
    TN_ROPE_HALVES,      /* i and i + head_size/2, as in GPT-NeoX and Hugging Face */
    TN_ROPE_INTERLEAVED, /* 2i and 2i + 1, as in GPT-J and Llama's GGUF */
} tn_rope_pairing;

/* RoPE (rotary position embedding), in place. Each head's pair i turns by the position's angle i:
 *
 *     (a, b) = (a cos - b sin, b cos + a sin)
 *
 * A rotation's transpose is its inverse, so backward is `inverse` applied to the gradient. */
typedef struct tn_rope_args {
    void *x;                  /* [rows, stride]; the first heads * head_size columns turn */
    const int32_t *positions; /* [rows] */
    const float *angles;      /* [context, head_size] a position's cosines, then its sines */
    tn_rope_pairing pairing;
    bool inverse;
    size_t rows, stride, heads, head_size; /* if interleaved, up to TN_HEAD_SIZE_LIMIT */
} tn_rope_args;

/* Which rows of the queries attend to which rows of the keys and values. */
typedef struct tn_sequence {
    int32_t query_start, query_count;
    int32_t key_start, key_count;
} tn_sequence;

enum {
    TN_HEAD_SIZE_LIMIT = 256,
    TN_PAGE_ROWS = 16,
};

/* The KV cache is paged, as in vLLM's PagedAttention. Its rows are named as if each sequence's were
 * consecutive, and a page table says where each TN_PAGE_ROWS of them lie. NULL is no paging. */
TN_PORTABLE size_t tn_paged_row(const int32_t *pages, size_t row)
{
    return pages ? (size_t)pages[row / TN_PAGE_ROWS] * TN_PAGE_ROWS + row % TN_PAGE_ROWS : row;
}

/* For each sequence and head h, with the keys and values of head h / (heads / kv_heads) (GQA):
 *
 *     y = dropout(softmax(scale q k^T)) v
 *
 * When causal, the queries are the last of the keys: query i sees key j if
 * j <= i + key_count - query_count. With a sliding window it sees only the last `window` of those,
 * and tiles of keys before them are skipped. A query that sees no key yields zeros. The query
 * ranges cover each row once. Either count may be 0. Key rows outside every range may hold garbage.
 *
 * With a page table there is no backward, and a key that no query sees need not have a page. */
typedef struct tn_attention_args {
    void *y;           /* [rows, heads * head_size] */
    float *log_sums;   /* [rows, heads] log of the softmax's denominator, for backward; or NULL */
    const void *q;     /* [rows, query_stride] */
    const void *k, *v; /* [key_rows, key_stride] */
    const int32_t *key_pages; /* the page table of k and v, or NULL */
    tn_dtype key_type;        /* of k and v: activation_type, or with pages, on the CPU, f16 */
    const tn_sequence *sequences;
    float scale; /* positive; usually tn_attention_scale */
    bool causal;
    size_t window;      /* 0 for none; only when causal */
    tn_dropout dropout; /* rows are queries; the channel is j */
    size_t rows, key_rows, query_stride, key_stride, heads, kv_heads, head_size;
    size_t sequence_count, max_queries, max_keys; /* no sequence has more */
} tn_attention_args;

static inline float tn_attention_scale(size_t head_size)
{
    return 1 / sqrtf((float)head_size);
}

/* Laid out as q, k and v are, and overwritten. Here the key ranges too cover each row once. */
typedef struct tn_attention_gradients {
    const void *y;
    void *q, *k, *v;
} tn_attention_gradients;

enum {
    TN_NO_TARGET = -1
};

/* The output layer fused with its cross-entropy loss, so that the logits are never all in memory:
 *
 *     p = softmax(x weight^T + bias)
 *     loss = -(1 - smoothing) log p[target] - smoothing * mean(log p)
 *
 * A row with TN_NO_TARGET has a loss of 0, a gradient of 0 and no particular `best`. When no
 * gradients are asked for, the logits are fp32 throughout. */
typedef struct tn_classifier_args {
    float *losses;     /* [rows] */
    double *total;     /* [1] the sum of the losses is added to it; or NULL */
    int32_t *best;     /* [rows] the first of the largest logits; or NULL; not with gradients */
    const void *x;     /* [rows, width] */
    tn_matrix weight;  /* [vocabulary, width] */
    const float *bias; /* [vocabulary], or NULL */
    const int32_t *targets; /* [rows] */
    float smoothing;
    size_t rows, width, vocabulary;
    tn_packed_weight *packed; /* or NULL, which here rules out int8 */
} tn_classifier_args;

/* The gradients of scale * sum(row_weights * losses). */
typedef struct tn_classifier_gradients {
    const float *scale; /* [1] one over the targets of the whole optimizer step */
    void *x;            /* overwritten; NULL if it is not wanted */
    tn_gradient weight, bias;
    const float *row_weights; /* [rows] of either sign; or NULL for ones */
} tn_classifier_gradients;

/* Where a preference pair's targets lie: the chosen reply's from `start`, and then the rejected
 * one's from `middle`. A pair with no targets is skipped. */
typedef struct tn_preference {
    int32_t start, middle, end;
    float reference; /* the ratio under the reference model */
} tn_preference;

typedef struct tn_dpo_sums {
    double pairs, wins, loss, margin;
} tn_dpo_sums;

/* DPO's loss, from the targets' cross-entropies. For each pair:
 *
 *     ratio  = sum(rejected) - sum(chosen), rounded to fp32
 *     margin = beta * (ratio - reference),    loss = -log sigmoid(margin)
 *
 * Each cross-entropy is replaced by the loss's derivative with respect to it, which is
 * beta * sigmoid(-margin) in the chosen reply, and minus that in the rejected one. */
typedef struct tn_dpo_args {
    float *values;              /* in place; those of no pair are left alone */
    tn_dpo_sums *sums;          /* [1] added to */
    const tn_preference *pairs; /* [count] */
    double beta;
    size_t count;
} tn_dpo_args;

/* Adds a pair to the sums, and returns its chosen reply's derivative. */
TN_PORTABLE float tn_dpo_tally(tn_dpo_sums *sums, double beta, double ratio, float reference)
{
    double margin = beta * (ratio - reference);
    sums->pairs++;
    sums->wins += margin > 0;
    sums->loss += fmax(-margin, 0.0) + log1p(exp(-fabs(margin)));
    sums->margin += margin;
    return (float)(beta / (1 + exp(margin)));
}

/*     to[to_rows[r]] = from[from_rows[r]]
 *
 * where a list that is NULL stands for 0, 1, 2, ... The two may be one buffer, if no row is both
 * read and written. It fills the KV cache, picks rows, and puts their gradients back.
 *
 * Both types are activation_type, but on the CPU either may be f16 or bf16, if the other is fp32 or
 * the same. Rounding is to the nearest, and beyond f16's range gives the largest of that sign. */
typedef struct tn_copy_rows_args {
    void *to;
    const void *from;
    const int32_t *to_rows, *from_rows; /* [rows] */
    const int32_t *to_pages;            /* the page table of `to`, or NULL */
    tn_dtype to_type, from_type;
    size_t rows, width, to_stride, from_stride;
} tn_copy_rows_args;

typedef enum tn_optimizer_kind {
    TN_ADAMW,
    TN_ADAM,
    TN_SGD,
    TN_MUON, /* has an operation of its own, below */
} tn_optimizer_kind;

/* What changes from one optimizer step to the next. It lies in device memory, so that the update
 * can be replayed. */
typedef struct tn_step_scalars {
    float rate;
    float correction1, correction2; /* Adam's bias corrections: 1 - beta^step */
} tn_step_scalars;

/* Clipping, one optimizer step and the cast to bf16, in one pass over a range of the parameters:
 *
 *     g = gradient * min(1, clip / (sqrt(squared_norm) + 1e-6))      unless clip is 0
 *     AdamW:        w -= rate * decay * w
 *     Adam, SGD:    g += decay * w
 *     AdamW, Adam:  m = beta1 m + (1 - beta1) g,    v = beta2 v + (1 - beta2) g^2
 *                   w -= rate * (m / correction1) / (sqrt(v / correction2) + epsilon)
 *     SGD:          m = beta1 m + g,    w -= rate * m */
typedef struct tn_update_args {
    float *weights;              /* [count] w, in place */
    uint16_t *rounded;           /* [count] the new w in bf16, on a device that needs it; or NULL */
    float *first, *second;       /* [count] m and v, in place; SGD has no v */
    const float *gradient;       /* [count] */
    const double *squared_norm;  /* [1] of the whole gradient */
    const tn_step_scalars *step; /* [1] */
    tn_optimizer_kind kind;
    float decay, clip, beta1, beta2, epsilon;
    size_t count;
} tn_update_args;

/* Muon, as torch.optim.Muon has it. For each matrix, with g clipped as above:
 *
 *     m = beta m + (1 - beta) g
 *     x = beta m + (1 - beta) g,    x /= max(sqrt(sum(x^2)), epsilon)
 *     five times:  x = (a I + b x x^T + c (x x^T)^2) x
 *     w -= rate * decay * w + rate * sqrt(max(1, rows / columns)) * x
 *
 * Those Newton-Schulz steps keep x's singular vectors, and bring its singular values near 1. */
#define TN_MUON_STEPS 5
#define TN_MUON_A 3.4445f
#define TN_MUON_B (-4.775f)
#define TN_MUON_C 2.0315f
#define TN_MUON_EPSILON 1e-7f

typedef struct tn_muon_matrix {
    size_t offset; /* into the weights, rounded or not, and the gradient */
    size_t momentum_offset;
    size_t rows, columns;
} tn_muon_matrix;

typedef struct tn_muon_args {
    float *weights, *momentum; /* in place */
    uint16_t *rounded;         /* as above */
    const float *gradient;
    const double *squared_norm;
    const tn_step_scalars *step; /* [1] */
    float decay, clip, beta;
    const tn_muon_matrix *matrices; /* [count] in the host's memory */
    size_t count;
} tn_muon_args;

/* What multiplies the rate for a matrix of this shape. */
static inline float tn_muon_gain(tn_muon_matrix matrix)
{
    return sqrtf(fmaxf(1, (float)matrix.rows / (float)matrix.columns));
}

/* Backends take neighbouring matrices of one shape as a batch, so the list should be sorted by
 * shape. This is the size of the batch that begins at `first`. */
static inline size_t tn_muon_batch(const tn_muon_args *args, size_t first)
{
    const tn_muon_matrix *batch = args->matrices + first;
    size_t count = 1;
    while (first + count < args->count && batch[count].rows == batch->rows &&
           batch[count].columns == batch->columns)
        count++;
    return count;
}

#endif
