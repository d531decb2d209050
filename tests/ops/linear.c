/* The cases for the linear layer. */
#include "ops/trial.h"

enum {
    RESIDUAL = OWN_FLAG,
    LOGITS = OWN_FLAG << 1,    /* float_output; with a bias, near -100 as GPT-2's are */
    SATURATED = OWN_FLAG << 2, /* biases of 40 and beyond, where the slope is 1 or 0 */
    ODD_ROWS = OWN_FLAG << 3,  /* of x: one of zeros, one with a NaN, one of tiny numbers */
    GATED = OWN_FLAG << 4,
    MIXED = OWN_FLAG << 5,    /* with Q8_WEIGHTS: the row blocks have three types */
    ALL_ONES = OWN_FLAG << 6, /* sums count their terms, which shows a tail that split-K drops */
    PADDED = OWN_FLAG << 7,   /* on a GPU, the logits have a stride */
    /* Each 64 numbers of a row or a column are zeros but for one 1 or -1. Rotated, they are all as
     * large as the largest, so in int8 every integer is 127 or -127, and nothing is rounded. */
    SPIKES = OWN_FLAG << 10,
    OUTLIERS = OWN_FLAG << 11, /* a channel of x is 20 times the rest, and has no weights */
};

typedef struct linear_case {
    case_head head;
    tn_activation activation;
    size_t rows, inputs, outputs;
    size_t block_rows[TN_ROW_BLOCKS - 1]; /* of the row blocks before the last */
    size_t rank;
    struct {
        size_t first, columns;
    } pairs[TN_ROW_BLOCKS]; /* LoRA's */
} linear_case;

static const linear_case cases[] = {
    CASE(QUICK, TN_IDENTITY, 3, 30, 17),
    CASE(QUICK | BIAS | RESIDUAL | DROPOUT | ADD_ALL, TN_IDENTITY, 16, 32, 32),
    CASE(QUICK | BIAS | RESIDUAL | ADD_WEIGHT, TN_IDENTITY, 8, 16, 24),
    CASE(QUICK | BIAS | DROPOUT | ADD_X | REPEAT, TN_RELU, 5, 16, 24),
    CASE(QUICK | BIAS | DROPOUT, TN_RELU_SQUARED, 9, 16, 24),
    CASE(QUICK | BIAS | ADD_BIAS, TN_GELU_TANH, 17, 32, 40),
    CASE(QUICK | BIAS | FROZEN_BIAS | MISALIGNED | RESIDUAL, TN_GELU_ERF, 3, 16, 32),
    CASE(QUICK | BIAS | DROPOUT | RESIDUAL | GATED, TN_SILU, 3, 30, 19),
    CASE(QUICK | BIAS | SATURATED, TN_GELU_TANH, 1, 8, 8),
    CASE(QUICK | FORWARD | GATED, TN_SILU, 1, 32, 24),
    CASE(QUICK | FORWARD | BIAS | LOGITS, TN_IDENTITY, 2, 30, 259),
    CASE(QUICK | FORWARD | BIAS | LOGITS | PADDED, TN_IDENTITY, 5, 16, 43),
    CASE(QUICK | FORWARD | F16_WEIGHTS | BIAS, TN_GELU_TANH, 1, 30, 17),
    CASE(QUICK | FORWARD | BF16_WEIGHTS | RESIDUAL, TN_IDENTITY, 17, 30, 17),
    CASE(QUICK | FORWARD | BF16_WEIGHTS, TN_IDENTITY, 5, 97, 5),
    CASE(QUICK | FORWARD | Q8_WEIGHTS | BIAS | GATED, TN_SILU, 7, 96, 5),
    CASE(QUICK | FORWARD | Q8_WEIGHTS | RESIDUAL | MISALIGNED, TN_IDENTITY, 9, 64, 35),
    CASE(QUICK | BIAS | RESIDUAL | DROPOUT, TN_IDENTITY, 9, 16, 32, {16, 8}),
    CASE(QUICK | BIAS | GATED, TN_GELU_TANH, 3, 16, 16, {16}),
    CASE(QUICK | FORWARD | GATED | Q8_WEIGHTS | MIXED, TN_SILU, 1, 32, 20, {7, 21}),
    CASE(QUICK | FROZEN_WEIGHT | ADD_X, TN_SILU, 9, 16, 24),
    CASE(QUICK | BIAS | FROZEN_X, TN_RELU, 9, 16, 24),
    CASE(QUICK | FROZEN_WEIGHT | Q8_WEIGHTS, TN_IDENTITY, 3, 64, 35),
    CASE(QUICK | FROZEN_WEIGHT | GATED, TN_SILU, 9, 16, 16, {16}, 8, {{0, 16}, {16, 16}}),
    CASE(QUICK | FORWARD | BIAS | RESIDUAL, TN_IDENTITY, 1, 30, 17, {0}, 3, {{0, 5}, {9, 8}}),

    CASE(BIAS, TN_IDENTITY, 1, 1, 1),
    CASE(BIAS | ADD_ALL, TN_IDENTITY, 65, 1, 3),
    CASE(BIAS | RESIDUAL, TN_IDENTITY, 17, 33, 1),
    CASE(BIAS | ADD_X, TN_IDENTITY, 1, 200, 96),
    CASE(RESIDUAL, TN_IDENTITY, 300, 30, 200),
    CASE(BIAS | DROPOUT, TN_IDENTITY, 65, 96, 30),
    CASE(BIAS | DROPOUT | RESIDUAL | MISALIGNED | ADD_ALL, TN_IDENTITY, 130, 96, 96),
    CASE(BIAS | MISALIGNED, TN_IDENTITY, 64, 64, 64),
    CASE(BIAS | RESIDUAL, TN_IDENTITY, 17, 1100, 65),
    CASE(BIAS | ADD_X, TN_IDENTITY, 17, 30, 1100),
    CASE(UNROUNDED, TN_IDENTITY, 65, 96, 130),
    CASE(BIAS, TN_IDENTITY, 1100, 17, 30),
    CASE(BIAS | ADD_ALL, TN_IDENTITY, 128, 128, 384),
    CASE(BIAS | RESIDUAL | REPEAT, TN_IDENTITY, 32, 64, 64),
    CASE(BIAS, TN_RELU, 130, 30, 200),
    CASE(RESIDUAL | DROPOUT | ADD_ALL, TN_RELU, 64, 64, 256),
    CASE(ADD_ALL | MISALIGNED, TN_RELU_SQUARED, 130, 30, 200),
    CASE(BIAS | GATED | RESIDUAL, TN_RELU_SQUARED, 17, 32, 64),
    CASE(FORWARD, TN_RELU_SQUARED, 1, 64, 70),
    CASE(BIAS | ADD_WEIGHT, TN_GELU_TANH, 65, 531, 130),
    CASE(BIAS, TN_GELU_TANH, 128, 64, 256),
    CASE(DROPOUT | RESIDUAL | MISALIGNED, TN_GELU_TANH, 300, 30, 96),
    CASE(BIAS | DROPOUT, TN_GELU_ERF, 65, 96, 200),
    CASE(GATED, TN_SILU, 130, 96, 200),
    CASE(ADD_ALL | GATED, TN_SILU, 64, 64, 128),
    CASE(BIAS | ADD_ALL | DROPOUT | MISALIGNED | GATED, TN_SILU, 17, 520, 65),
    CASE(BIAS | GATED, TN_SILU, 3, 5, 1),
    CASE(BIAS | SATURATED, TN_GELU_TANH, 17, 30, 70),
    CASE(BIAS | SATURATED, TN_GELU_ERF, 17, 30, 70),
    CASE(BIAS | SATURATED | GATED, TN_SILU, 17, 30, 70),

    CASE(BIAS | GATED | DROPOUT, TN_IDENTITY, 17, 30, 35),
    CASE(BIAS | GATED | RESIDUAL, TN_RELU, 17, 32, 64),
    CASE(GATED | ADD_ALL, TN_GELU_ERF, 65, 30, 70),
    CASE(FORWARD | GATED, TN_IDENTITY, 17, 30, 35),
    CASE(FORWARD | GATED | BIAS, TN_GELU_TANH, 1, 64, 70),
    CASE(BIAS | DROPOUT, TN_SILU, 65, 32, 70),

    CASE(BIAS | ADD_ALL, TN_IDENTITY, 300, 64, 128, {64, 32}),
    CASE(BIAS | RESIDUAL | DROPOUT | MISALIGNED, TN_GELU_TANH, 65, 33, 200, {1, 130}),
    CASE(GATED | REPEAT, TN_SILU, 64, 64, 96, {96}),
    CASE(GATED | BIAS | DROPOUT | RESIDUAL, TN_GELU_TANH, 130, 30, 70, {33, 68}),
    CASE(FORWARD | GATED | BIAS, TN_SILU, 17, 30, 70, {33, 68}),
    CASE(FORWARD | GATED | BIAS | RESIDUAL, TN_SILU, 3, 531, 130, {67, 100}),
    CASE(FORWARD | LOGITS, TN_IDENTITY, 1, 531, 259, {128, 65}),
    CASE(FORWARD | Q8_WEIGHTS | BIAS, TN_IDENTITY, 1, 1024, 200, {100, 50}),
    CASE(FORWARD | Q8_WEIGHTS | MIXED | GATED | BIAS, TN_SILU, 8, 1024, 100, {70, 61}),
    CASE(FORWARD | Q8_WEIGHTS | MIXED | RESIDUAL, TN_IDENTITY, 65, 64, 130, {33, 64}),

    CASE(BIAS | FROZEN_WEIGHT | FROZEN_BIAS, TN_IDENTITY, 300, 30, 96),
    CASE(BIAS | FROZEN_WEIGHT | DROPOUT | ADD_X, TN_IDENTITY, 300, 30, 96),
    CASE(FROZEN_WEIGHT | GATED, TN_SILU, 17, 200, 96),
    CASE(FROZEN_X | ADD_WEIGHT, TN_IDENTITY, 300, 30, 96),
    CASE(BIAS | FROZEN_X | GATED | DROPOUT, TN_SILU, 130, 32, 64),
    CASE(BIAS | FROZEN_X | FROZEN_WEIGHT, TN_GELU_TANH, 130, 30, 70),
    CASE(BIAS | FROZEN_ALL, TN_RELU, 3, 30, 17),
    CASE(FROZEN_WEIGHT | F16_WEIGHTS, TN_IDENTITY, 65, 200, 70),
    CASE(FROZEN_WEIGHT | F16_WEIGHTS | MISALIGNED, TN_RELU, 3, 200, 70),
    CASE(FROZEN_WEIGHT | BF16_WEIGHTS | GATED, TN_SILU, 65, 70, 35),
    CASE(FROZEN_WEIGHT | BF16_WEIGHTS, TN_IDENTITY, 3, 200, 70),
    CASE(FROZEN_WEIGHT | Q8_WEIGHTS | BIAS | ADD_X, TN_GELU_TANH, 130, 96, 67),
    CASE(FROZEN_WEIGHT | Q8_WEIGHTS | MISALIGNED, TN_IDENTITY, 17, 288, 601),
    CASE(FROZEN_WEIGHT | Q8_WEIGHTS, TN_IDENTITY, 170, 160, 900), /* all threads pack the weight */
    CASE(FROZEN_WEIGHT | Q8_WEIGHTS | MIXED | GATED, TN_SILU, 65, 64, 70, {33, 68}),
    CASE(Q8_WEIGHTS | BIAS, TN_IDENTITY, 17, 64, 35),

    CASE(FROZEN_WEIGHT | BIAS, TN_IDENTITY, 300, 30, 70, {0}, 5, {{0, 33}, {33, 20}, {53, 17}}),
    CASE(FROZEN_WEIGHT | DROPOUT | RESIDUAL | ADD_ALL, TN_IDENTITY, 65, 200, 30, {0}, 1, {{0, 30}}),
    CASE(FROZEN_WEIGHT | FROZEN_X | MISALIGNED, TN_GELU_TANH, 17, 30, 70, {0}, 16, {{0, 70}}),
    CASE(FROZEN_WEIGHT | REPEAT, TN_IDENTITY, 3, 600, 16, {0}, 8, {{8, 8}}),
    CASE(FROZEN_WEIGHT | GATED | Q8_WEIGHTS, TN_SILU, 33, 32, 70, {70}, 4, {{70, 70}}),
    CASE(ADD_X, TN_IDENTITY, 9, 8, 12, {0}, 300, {{0, 12}}),
    CASE(FORWARD | GATED | BF16_WEIGHTS, TN_SILU, 17, 30, 70, {70}, 4, {{0, 70}, {70, 70}}),
    CASE(FORWARD | GATED | F16_WEIGHTS, TN_SILU, 3, 531, 130, {0}, 4, {{0, 260}}),

    CASE(ALL_ONES, TN_IDENTITY, 8193, 16, 16),
    CASE(ALL_ONES, TN_IDENTITY, 4099, 8, 24),
    CASE(ALL_ONES | FORWARD | LOGITS, TN_IDENTITY, 16, 8193, 16),

    CASE(FORWARD | BIAS, TN_RELU, 1, 200, 300),
    CASE(FORWARD | BIAS, TN_GELU_TANH, 65, 96, 200),
    CASE(FORWARD | BIAS | RESIDUAL, TN_GELU_ERF, 3, 768, 96),
    CASE(FORWARD | BIAS | RESIDUAL, TN_IDENTITY, 1, 1031, 67),
    CASE(FORWARD | DROPOUT | RESIDUAL | GATED, TN_SILU, 130, 30, 200),
    CASE(FORWARD | LOGITS, TN_IDENTITY, 1, 64, 3001),
    CASE(FORWARD | LOGITS | BIAS, TN_IDENTITY, 64, 64, 256),
    CASE(FORWARD | LOGITS | UNROUNDED, TN_IDENTITY, 65, 33, 130),
    CASE(FORWARD | LOGITS | MISALIGNED, TN_IDENTITY, 17, 96, 259),
    CASE(FORWARD | F16_WEIGHTS | MISALIGNED | GATED, TN_SILU, 3, 531, 65),
    CASE(FORWARD | F16_WEIGHTS | LOGITS, TN_IDENTITY, 65, 531, 130),
    CASE(FORWARD | BF16_WEIGHTS | LOGITS | MISALIGNED, TN_IDENTITY, 1, 531, 259),
    CASE(FORWARD | BF16_WEIGHTS | BIAS | GATED, TN_SILU, 65, 96, 200),
    CASE(FORWARD | UNROUNDED | LOGITS, TN_IDENTITY, 6, 200, 33),
    CASE(FORWARD | F16_WEIGHTS | RESIDUAL, TN_IDENTITY, 8, 6500, 3),
    CASE(FORWARD | Q8_WEIGHTS | LOGITS | MISALIGNED, TN_IDENTITY, 1, 160, 259),
    CASE(FORWARD | Q8_WEIGHTS | BIAS, TN_GELU_TANH, 1, 32, 1),
    CASE(FORWARD | Q8_WEIGHTS | BIAS | GATED, TN_SILU, 6, 2080, 35),
    CASE(FORWARD | BIAS | DROPOUT | RESIDUAL | GATED, TN_SILU, 2, 531, 70),
    CASE(FORWARD | Q8_WEIGHTS | BIAS | GATED, TN_SILU, 65, 64, 50),
    CASE(FORWARD | Q8_WEIGHTS | RESIDUAL, TN_IDENTITY, 11, 2080, 17),
    CASE(FORWARD | Q8_WEIGHTS | ODD_ROWS, TN_IDENTITY, 5, 64, 3),
    CASE(FORWARD | Q8_WEIGHTS | ODD_ROWS, TN_IDENTITY, 10, 64, 3),

    CASE(QUICK | FORWARD | Q4_WEIGHTS | BIAS | GATED, TN_SILU, 1, 96, 5),
    CASE(QUICK | FROZEN_WEIGHT | Q4_WEIGHTS | MISALIGNED, TN_IDENTITY, 9, 64, 35),
    CASE(FORWARD | Q4_WEIGHTS, TN_IDENTITY, 1, 32, 1),
    CASE(FORWARD | Q4_WEIGHTS | RESIDUAL, TN_IDENTITY, 6, 4512, 3), /* K in two slices */
    CASE(FORWARD | Q4_WEIGHTS, TN_IDENTITY, 6, 4384, 3), /* and the second is one block */
    CASE(FORWARD | Q4_WEIGHTS | MISALIGNED | RESIDUAL, TN_IDENTITY, 1, 2080, 67),
    CASE(FORWARD | Q4_WEIGHTS | LOGITS, TN_IDENTITY, 1, 960, 259),
    CASE(FORWARD | Q4_WEIGHTS | BIAS, TN_IDENTITY, 1, 1024, 200, {100, 50}),
    CASE(FORWARD | Q4_WEIGHTS | MIXED | GATED, TN_SILU, 7, 736, 50, {33, 40}),
    CASE(FORWARD | Q4_WEIGHTS | ODD_ROWS, TN_IDENTITY, 5, 160, 3),
    CASE(FROZEN_WEIGHT | Q4_WEIGHTS | GATED, TN_SILU, 65, 288, 50),
    CASE(FROZEN_WEIGHT | Q4_WEIGHTS | BIAS | ADD_X, TN_IDENTITY, 5, 32, 16400), /* two slices */
    CASE(FROZEN_WEIGHT | Q4_WEIGHTS | REPEAT, TN_IDENTITY, 9, 64, 24, {0}, 4, {{8, 16}}),
    CASE(FORWARD | Q4_WEIGHTS | LOGITS | PADDED, TN_IDENTITY, 3, 64, 259),
    CASE(FORWARD | Q8_WEIGHTS | LOGITS | PADDED | BIAS, TN_IDENTITY, 8, 64, 259),

    CASE(BIAS | GATED, TN_SILU, 197, 8, 520, {0}, 2, {{32, 600}}), /* tall tiles */

    CASE(INT8 | QUICK | SPIKES, TN_IDENTITY, 64, 128, 128),
    CASE(INT8 | QUICK | BIAS | GATED | MISALIGNED, TN_SILU, 17, 130, 80),
    CASE(INT8 | ALL_ONES, TN_IDENTITY, 64, 128, 128),
    CASE(INT8 | SPIKES | ADD_ALL, TN_IDENTITY, 704, 128, 128),
    CASE(INT8 | SPIKES | FROZEN_WEIGHT | BF16_WEIGHTS, TN_IDENTITY, 9, 1280, 128, {7, 70}),
    CASE(INT8 | SPIKES | FROZEN_WEIGHT | F16_WEIGHTS, TN_IDENTITY, 14, 128, 704),
    CASE(INT8 | BIAS | RESIDUAL | DROPOUT | ADD_ALL | REPEAT, TN_IDENTITY, 33, 200, 137),
    CASE(INT8 | FROZEN_X, TN_GELU_TANH, 65, 129, 131),
    CASE(INT8 | FROZEN_WEIGHT | Q8_WEIGHTS | MIXED | GATED, TN_SILU, 11, 672, 80, {33, 68}),
    CASE(INT8 | FROZEN_WEIGHT | Q4_WEIGHTS, TN_IDENTITY, 20, 160, 130, {0}, 4, {{0, 33}, {40, 90}}),
    CASE(INT8 | FROZEN_WEIGHT | GATED, TN_SILU, 40, 128, 144, {144}, 3, {{0, 144}, {144, 144}}),
    CASE(INT8 | FORWARD | GATED, TN_SILU, 10, 128, 70),
    CASE(INT8 | FORWARD | ODD_ROWS, TN_IDENTITY, 10, 200, 130),
    CASE(INT8 | FORWARD | OUTLIERS, TN_IDENTITY, 10, 512, 128),

    CASE(LARGE | BIAS, TN_IDENTITY, 512, 768, 2304),
    CASE(LARGE | BIAS | ADD_ALL, TN_GELU_TANH, 512, 768, 3072),
    CASE(LARGE | BIAS | RESIDUAL | DROPOUT, TN_IDENTITY, 512, 3072, 768),
    CASE(LARGE | BIAS | REPEAT, TN_RELU, 12288, 96, 384),
    CASE(LARGE | BIAS | GATED, TN_SILU, 70000, 32, 48),
    CASE(LARGE | ALL_ONES, TN_IDENTITY, 16411, 96, 96),
    CASE(LARGE | FORWARD | LOGITS, TN_IDENTITY, 4, 768, 50257),
};

static tn_status forward(void *state)
{
    const call *c = state;
    return c->backend->linear(c->device, c->args);
}

static tn_status backward(void *state)
{
    const call *c = state;
    return c->backend->linear_backward(c->device, c->args, c->gradients);
}

static buffer *make_bias(trial *t, size_t columns)
{
    static const double extremes[] = {40, -40, 40, -40, 100, -100, 3000, -3000};
    buffer *bias = input(t, "bias", AS_F32, has(t, BIAS) ? columns : 0, 1);
    for (size_t i = 0; i < bias->count; i++) {
        if (has(t, SATURATED))
            bias->values[i] = extremes[i % TN_COUNT(extremes)];
        if (has(t, LOGITS))
            bias->values[i] -= 100;
    }
    return bias;
}

static buffer *make_operand(trial *t, const char *name, storage type, size_t count,
                            double deviation)
{
    buffer *b = input(t, name, type, count, deviation);
    for (size_t i = 0; has(t, ALL_ONES) && i < b->count; i++)
        b->values[i] = 1;
    return b;
}

/* For rows of a matrix, from row `first` on. */
static void make_spikes(trial *t, buffer *b, size_t first, size_t columns)
{
    for (size_t row = 0; has(t, SPIKES) && row * columns < b->count; row++)
        for (size_t i = 0; i < columns; i++)
            b->values[row * columns + i] = (first + row) % 64 != i % 64 ? 0 : draw(t, 2) ? 1 : -1;
}

static void allow_rounding(const trial *t, buffer *b)
{
    if (!has(t, INT8) || !has(t, SPIKES | ALL_ONES))
        allow_rounded_operands(t, b);
}

/* Fills in args->weight. A block that is not used is a buffer of no elements. */
static void make_weight(trial *t, const linear_case *c, tn_linear_args *args, buffer **blocks)
{
    static const storage on_cpu[TN_ROW_BLOCKS] = {AS_F16, AS_MATRIX, AS_F32};
    static const storage on_gpu[TN_ROW_BLOCKS] = {AS_Q4, AS_Q8, AS_ACTIVATION};
    const storage *mixed = t->device->is_host ? on_cpu : on_gpu;
    size_t left = tn_linear_columns(args);
    for (size_t i = 0; i < TN_ROW_BLOCKS; i++) {
        size_t rows = i + 1 < TN_ROW_BLOCKS && c->block_rows[i] ? c->block_rows[i] : left;
        blocks[i] = make_operand(t, "weight", has(t, MIXED) ? mixed[i] : AS_MATRIX,
                                 rows * c->inputs, 1 / sqrt(c->inputs));
        blocks[i]->rounds_to_bf16 = t->device->precision == TN_PRECISION_BF16;
        make_spikes(t, blocks[i], tn_linear_columns(args) - left, c->inputs);
        for (size_t row = 0; has(t, OUTLIERS) && row < rows; row++)
            blocks[i]->values[row * c->inputs + 3] = 0;
        args->weight[i] = (tn_row_block){matrix_of(blocks[i]), rows};
        left -= rows;
    }
}

/* The reference takes the weight as one matrix. */
static void join_blocks(double *weight, buffer *const *blocks)
{
    for (size_t i = 0; i < TN_ROW_BLOCKS; i++)
        for (size_t j = 0; j < blocks[i]->count; j++)
            *weight++ = blocks[i]->values[j];
}

/* Fills in args->lora. A quantized layer's adapter is fp32. */
static void make_lora(trial *t, const linear_case *c, tn_linear_args *args, linear_tensors *values)
{
    tn_lora_args *lora = &args->lora;
    storage type = has(t, FORWARD) && !has(t, Q8_WEIGHTS) ? AS_MATRIX : AS_ACTIVATION;
    *lora = (tn_lora_args){.rank = c->rank, .scale = 1.5f};
    for (size_t i = 0; i < TN_ROW_BLOCKS && c->pairs[i].columns > 0; lora->count = ++i) {
        buffer *a = input(t, "a", type, c->rank * c->inputs, 1 / sqrt(c->inputs));
        buffer *b = input(t, "b", type, c->pairs[i].columns * c->rank, 1 / sqrt(c->rank));
        a->rounds_to_bf16 = b->rounds_to_bf16 = t->device->precision == TN_PRECISION_BF16;
        lora->pairs[i] =
            (tn_lora_pair){matrix_of(a), matrix_of(b), c->pairs[i].first, c->pairs[i].columns};
        values->lora_a[i] = a->values;
        values->lora_b[i] = b->values;
    }
    buffer *u = output(t, "u", AS_ACTIVATION, c->rows * tn_lora_width(lora));
    lora->u = u->device;
    u->role = SCRATCH;
}

static void make_lora_gradients(trial *t, const tn_linear_args *args,
                                tn_linear_gradients *gradients, linear_tensors *expected)
{
    const tn_lora_args *lora = &args->lora;
    for (size_t i = 0; i < lora->count; i++) {
        buffer *da = gradient(t, "da", AS_F32, lora->rank * args->inputs, ADD_WEIGHT, 0);
        buffer *db = gradient(t, "db", AS_F32, lora->pairs[i].columns * lora->rank, ADD_WEIGHT, 0);
        allow_rounded_operands(t, da);
        allow_rounded_operands(t, db);
        gradients->lora_a[i] = gradient_of(da);
        gradients->lora_b[i] = gradient_of(db);
        expected->lora_a[i] = da->values;
        expected->lora_b[i] = db->values;
    }
}

/* Fills in args->y_stride. */
static buffer *make_y(trial *t, tn_linear_args *args)
{
    args->y_stride = has(t, PADDED) && !t->device->is_host ? tn_round_up(args->outputs, 32) : 0;
    buffer *y = output(t, "y", args->float_output ? AS_F32 : AS_ACTIVATION,
                       args->rows * tn_max(args->outputs, args->y_stride));
    if (!args->float_output)
        allow_rounding(t, y);
    return y;
}

/* Moves dense rows apart. What lies between them must stay the NaN that an output starts as. */
static void pad_rows(double *values, size_t rows, size_t width, size_t stride)
{
    for (size_t i = rows * stride; i-- > 0;)
        values[i] = i % stride < width ? values[i / stride * width + i % stride] : NAN;
}

/* From the z that was kept, and with no x, comes the same y to the bit. */
static void activate_again(trial *t, tn_linear_args args, const buffer *y)
{
    buffer *again = output(t, "y again", AS_ACTIVATION, y->count);
    args.y = again->device;
    args.x = NULL;
    args.has_z = true;
    launch(t, forward, &args, NULL);
    memcpy(again->values, y->values, y->count * sizeof *y->values);
    again->tolerance = 0;
    judge(t);
}

static void add_odd_values(trial *t, const linear_case *c, buffer *x)
{
    for (size_t i = 0; has(t, ODD_ROWS) && i < c->inputs; i++) {
        x->values[i] = 0;
        x->values[c->inputs + i] = i == 5 ? NAN : 1;
        x->values[2 * c->inputs + i] *= 1e-36;
    }
    make_spikes(t, x, 0, c->inputs);
    for (size_t row = 0; has(t, OUTLIERS) && row < c->rows; row++)
        x->values[row * c->inputs + 3] *= 20;
}

static void run(trial *t, const void *a_case)
{
    const linear_case *c = a_case;
    tn_linear_args args = {.activation = c->activation,
                           .gated = has(t, GATED),
                           .float_output = has(t, LOGITS),
                           .rows = c->rows,
                           .inputs = c->inputs,
                           .outputs = c->outputs};
    size_t columns = tn_linear_columns(&args);
    bool keeps_z = tn_linear_needs_z(&args) && !has(t, FORWARD);
    buffer *y = make_y(t, &args);
    buffer *z = output(t, "z", AS_ACTIVATION, keeps_z ? c->rows * columns : 0);
    buffer *x = make_operand(t, "x", AS_ACTIVATION, c->rows * c->inputs, 1);
    add_odd_values(t, c, x);
    buffer *blocks[TN_ROW_BLOCKS];
    make_weight(t, c, &args, blocks);
    TN_FREED double *weight = tap_allocate(columns * c->inputs, sizeof *weight);
    buffer *bias = make_bias(t, columns);
    buffer *residual = input(t, "residual", AS_ACTIVATION, has(t, RESIDUAL) ? y->count : 0, 1);
    allow_rounded_operands(t, z);
    dropout_pair dropout = make_dropout(t, c->rows);
    args.y = y->device;
    args.z = z->device;
    args.x = x->device;
    args.bias = bias->device;
    args.residual = residual->device;
    args.dropout = dropout.device;
    linear_tensors values = {y->values,    x->values,        weight,
                             bias->values, residual->values, z->values};
    if (c->rank > 0)
        make_lora(t, c, &args, &values);
    tn_linear_args host = args;
    host.dropout = dropout.host;

    launch(t, forward, &args, NULL);
    join_blocks(weight, blocks);
    if (t->checking)
        reference_linear(&host, &values);
    pad_rows(y->values, args.y_stride ? c->rows : 0, c->outputs, args.y_stride);
    judge(t);
    if (has(t, FORWARD))
        return;
    if (keeps_z && !has(t, REPEAT))
        activate_again(t, args, y);

    /* The reference now has the device's z, so both are on the same side of ReLU's kink. */
    z->role = SCRATCH;
    poison(y);
    poison(residual);
    if (has(t, FROZEN_WEIGHT) && c->rank == 0)
        poison(x);
    if (has(t, FROZEN_X))
        poison(blocks[0]);
    buffer *dy = make_operand(t, "dy", AS_ACTIVATION, y->count, 1);
    buffer *dx = gradient(t, "dx", AS_ACTIVATION, x->count, ADD_X, FROZEN_X);
    buffer *d_weight =
        gradient(t, "dweight", AS_F32, columns * c->inputs, ADD_WEIGHT, FROZEN_WEIGHT);
    buffer *d_bias = gradient(t, "dbias", AS_F32, bias->count, ADD_BIAS, FROZEN_BIAS);
    make_spikes(t, dy, 0, c->outputs);
    allow_rounding(t, dx);
    if (has(t, INT8))
        allow_rounding(t, d_weight);
    if (keeps_z || has(t, DROPOUT)) { /* otherwise dy itself is the operand, and it is exact */
        allow_rounded_operands(t, d_weight);
        allow_rounded_operands(t, d_bias);
    }
    if (has(t, LARGE) && !has(t, ALL_ONES))
        allow_fp32_error(d_weight, 1e-4); /* sums over very many rows */
    tn_linear_gradients gradients = {dy->device, gradient_of(dx), gradient_of(d_weight),
                                     gradient_of(d_bias)};
    linear_tensors expected = {dy->values, dx->values, d_weight->values, d_bias->values};
    make_lora_gradients(t, &args, &gradients, &expected);
    launch(t, backward, &args, &gradients);
    if (t->checking)
        reference_linear_backward(&host, &values, &expected);
    judge(t);
}

OPERATION(linear, run, cases);
