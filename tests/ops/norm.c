/* The cases for LayerNorm and RMSNorm. */
#include "ops/trial.h"

enum {
    TINY = OWN_FLAG,          /* a variance below epsilon, and one row of zeros */
    OFFSET = OWN_FLAG << 1,   /* a mean of 100, which ruins mean(x^2) - mean(x)^2 */
    PLUS_ONE = OWN_FLAG << 2, /* the weight is an offset from 1 */
    X_BIAS = OWN_FLAG << 3,   /* dx's columns are summed, on a GPU */
};

typedef struct norm_case {
    case_head head;
    tn_norm_kind kind;
    size_t rows, width, heads, stride;
} norm_case;

static const norm_case cases[] = {
    CASE(QUICK | BIAS, TN_LAYER_NORM, 3, 30),
    CASE(QUICK | BIAS | X_BIAS | ADD_ALL | REPEAT, TN_LAYER_NORM, 5, 64),
    CASE(QUICK | BIAS | FROZEN_BIAS | MISALIGNED | ADD_X, TN_LAYER_NORM, 3, 32),
    CASE(QUICK | ADD_WEIGHT | TINY, TN_RMS_NORM, 17, 96),
    CASE(QUICK, TN_RMS_NORM, 170, 33), /* on a GPU, several warps add up the weight's gradient */
    CASE(QUICK | FORWARD, TN_RMS_NORM, 1, 30),
    CASE(QUICK | X_BIAS, TN_RMS_NORM, 5, 135), /* on a GPU, a row takes two warps */
    CASE(QUICK | BIAS | FROZEN_WEIGHT | FROZEN_BIAS | ADD_X, TN_LAYER_NORM, 5, 30),
    CASE(QUICK | BIAS | FROZEN_X, TN_LAYER_NORM, 5, 64),
    CASE(QUICK | PLUS_ONE, TN_RMS_NORM, 15, 8, 3, 40),
    CASE(PLUS_ONE | BIAS | ADD_ALL, TN_LAYER_NORM, 17, 30),
    CASE(ADD_WEIGHT | ADD_X, TN_RMS_NORM, 260, 128, 4, 768),
    CASE(PLUS_ONE | FROZEN_WEIGHT, TN_RMS_NORM, 9, 256, 1, 1536),
    CASE(0, TN_RMS_NORM, 34, 16, 2, 35),
    CASE(FORWARD | MISALIGNED, TN_RMS_NORM, 5, 6, 5, 42),
    CASE(BIAS | X_BIAS | FROZEN_WEIGHT, TN_LAYER_NORM, 130, 96),
    CASE(BIAS | FROZEN_X | FROZEN_WEIGHT | ADD_BIAS, TN_LAYER_NORM, 130, 33),
    CASE(FROZEN_X, TN_RMS_NORM, 130, 96),
    CASE(FROZEN_WEIGHT, TN_RMS_NORM, 130, 96),
    CASE(BIAS | FROZEN_ALL, TN_LAYER_NORM, 3, 30),
    CASE(BIAS | FORWARD, TN_LAYER_NORM, 1, 1),
    CASE(BIAS, TN_LAYER_NORM, 1, 5),
    CASE(ADD_X, TN_LAYER_NORM, 17, 200),
    CASE(BIAS | TINY | ADD_BIAS, TN_LAYER_NORM, 65, 96),
    CASE(BIAS | OFFSET, TN_LAYER_NORM, 17, 128),
    CASE(BIAS | OFFSET, TN_LAYER_NORM, 17, 30),
    CASE(BIAS | ADD_X, TN_LAYER_NORM, 300, 30),
    CASE(BIAS | X_BIAS | ADD_WEIGHT, TN_LAYER_NORM, 130, 768),
    CASE(BIAS | X_BIAS, TN_LAYER_NORM, 9, 1024),
    CASE(BIAS | X_BIAS | ADD_X, TN_LAYER_NORM, 7, 2056),
    CASE(BIAS | X_BIAS, TN_LAYER_NORM, 3, 8200),
    CASE(BIAS | ADD_ALL, TN_LAYER_NORM, 1100, 16),
    CASE(0, TN_RMS_NORM, 300, 200),
    CASE(BIAS | MISALIGNED | ADD_ALL, TN_RMS_NORM, 130, 128),
    CASE(ADD_X, TN_RMS_NORM, 17, 1031),
    CASE(LARGE | BIAS | X_BIAS | ADD_ALL, TN_LAYER_NORM, 8192, 768),
    CASE(LARGE, TN_RMS_NORM, 70000, 96),
    CASE(LARGE | ADD_X, TN_RMS_NORM, 1024, 4096),
};

static tn_status forward(void *state)
{
    const call *c = state;
    return c->backend->norm(c->device, c->args);
}

static tn_status backward(void *state)
{
    const call *c = state;
    return c->backend->norm_backward(c->device, c->args, c->gradients);
}

static buffer *make_x(trial *t, const norm_case *c)
{
    size_t count = c->heads ? c->rows / c->heads * c->stride : c->rows * c->width;
    buffer *x = input(t, "x", AS_ACTIVATION, count, has(t, TINY) ? 0.002 : 1.5);
    for (size_t i = 0; i < x->count; i++) {
        if (!has(t, TINY))
            x->values[i] += has(t, OFFSET) ? 100 : 0.5;
        else if (i < c->width)
            x->values[i] = 0;
    }
    return x;
}

/* What lies between one token's heads and the next's must stay as it was: NaN, in an output. */
static void expect_gaps(const norm_case *c, buffer *b)
{
    for (size_t i = 0; c->heads && b->role == OUTPUT && i < b->count; i++)
        if (i % c->stride >= c->heads * c->width)
            b->values[i] = NAN;
}

static void run(trial *t, const void *a_case)
{
    const norm_case *c = a_case;
    double fp32_error = has(t, OFFSET) ? 1e-4 : 0; /* floats near 100 are 8e-6 apart */
    buffer *x = make_x(t, c);
    buffer *y = output(t, "y", AS_ACTIVATION, x->count);
    buffer *statistics = output(t, "statistics", AS_F32, has(t, FORWARD) ? 0 : 2 * c->rows);
    buffer *weight = input(t, "weight", AS_F32, c->width, 1);
    buffer *bias = input(t, "bias", AS_F32, has(t, BIAS) ? c->width : 0, 1);
    statistics->stride = statistics->edges[1] = 2;
    statistics->edges[0] = 1;
    allow_fp32_error(y, fp32_error);
    tn_norm_args args = {
        .y = y->device,
        .statistics = statistics->device,
        .x = x->device,
        .weight = weight->device,
        .bias = bias->device,
        .kind = c->kind,
        .epsilon = c->kind == TN_RMS_NORM ? 3e-6f : 1e-5f,
        .rows = c->rows,
        .width = c->width,
        .weight_offset = has(t, PLUS_ONE) ? 1 : 0,
        .heads = c->heads,
        .stride = c->stride,
    };
    norm_tensors values = {y->values, x->values, weight->values, bias->values, statistics->values};

    launch(t, forward, &args, NULL);
    if (t->checking)
        reference_norm(&args, &values);
    expect_gaps(c, y);
    judge(t);
    if (has(t, FORWARD))
        return;

    buffer *dy = input(t, "dy", AS_ACTIVATION, y->count, 1);
    buffer *dx = gradient(t, "dx", AS_ACTIVATION, x->count, ADD_X, FROZEN_X);
    buffer *d_weight = gradient(t, "dweight", AS_F32, weight->count, ADD_WEIGHT, FROZEN_WEIGHT);
    buffer *d_bias = gradient(t, "dbias", AS_F32, bias->count, ADD_BIAS, FROZEN_BIAS);
    bool sums_dx = has(t, X_BIAS) && !t->device->is_host;
    buffer *x_bias = gradient(t, "x_bias", AS_F32, sums_dx ? c->width : 0, ADD_BIAS, 0);
    allow_fp32_error(dx, fp32_error);
    allow_fp32_error(d_weight, fp32_error);
    tn_norm_gradients gradients = {dy->device, gradient_of(dx), gradient_of(d_weight),
                                   gradient_of(d_bias), gradient_of(x_bias)};
    launch(t, backward, &args, &gradients);
    if (t->checking)
        reference_norm_backward(
            &args, &values,
            &(norm_tensors){dy->values, dx->values, d_weight->values, d_bias->values});
    for (size_t i = 0; sums_dx && i < dx->count; i++)
        x_bias->values[i % c->width] += dx->values[i];
    expect_gaps(c, dx);
    judge(t);
}

OPERATION(norm, run, cases);
