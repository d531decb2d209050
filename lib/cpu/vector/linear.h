/* A linear layer's fused epilogue, and its backward: bias, activation, dropout and residual. */
#ifndef CPU_VECTOR_LINEAR_H
#define CPU_VECTOR_LINEAR_H

#include "cpu/vector/functions.h"

/* Calls an inline function with the layer's activation and gating as two more arguments. They are
 * constants there, so each combination gets a loop of its own. */
#define WITH_GATING(args, function, ...)                                                           \
    ((args)->gated ? function(__VA_ARGS__, true) : function(__VA_ARGS__, false))
#define WITH_ACTIVATION(args, function, ...)                                                       \
    switch ((args)->activation) {                                                                  \
    case TN_IDENTITY:                                                                              \
        WITH_GATING(args, function, __VA_ARGS__, TN_IDENTITY);                                     \
        break;                                                                                     \
    case TN_RELU:                                                                                  \
        WITH_GATING(args, function, __VA_ARGS__, TN_RELU);                                         \
        break;                                                                                     \
    case TN_RELU_SQUARED:                                                                          \
        WITH_GATING(args, function, __VA_ARGS__, TN_RELU_SQUARED);                                 \
        break;                                                                                     \
    case TN_GELU_TANH:                                                                             \
        WITH_GATING(args, function, __VA_ARGS__, TN_GELU_TANH);                                    \
        break;                                                                                     \
    case TN_GELU_ERF:                                                                              \
        WITH_GATING(args, function, __VA_ARGS__, TN_GELU_ERF);                                     \
        break;                                                                                     \
    case TN_SILU:                                                                                  \
        WITH_GATING(args, function, __VA_ARGS__, TN_SILU);                                         \
        break;                                                                                     \
    }

/* z = sums + bias, kept in place of the sums if backward will want it. */
INLINE vector add_bias(float *sums, const float *bias, size_t column, bool keep, size_t count)
{
    vector z = load(sums + column, count);
    if (bias) {
        z += load(bias + column, count);
        if (keep)
            store(sums + column, z, count);
    }
    return z;
}

INLINE void epilogue_tile(const cpu_linear_sums *from, cpu_tile tile, tn_activation activation,
                          bool gated)
{
    const tn_linear_args *args = from->args;
    const float *bias = args->bias, *value_bias = bias ? bias + args->outputs : NULL;
    const float *residual = args->residual;
    float *y = args->y;
    bool keep = (gated || activation != TN_IDENTITY) && args->z;
    size_t end = tile.column + tile.columns;
    for (size_t row = tile.row; row < tile.row + tile.rows; row++) {
        cpu_mask mask = cpu_mask_of(&args->dropout, row, 0, 0);
        float *sums = from->sums + row * from->stride;
        float *values = gated ? from->values + row * from->stride : NULL;
        size_t start = row * args->outputs;
        for (size_t i = tile.column; i < end; i += LANES) {
            size_t n = end - i;
            vector result = activate(activation, add_bias(sums, bias, i, keep, n)).value;
            if (gated)
                result *= add_bias(values, value_bias, i, keep, n);
            if (mask.threshold)
                result *= dropout_factors(&mask, i);
            if (residual)
                result += load(residual + start + i, n);
            store(y + start + i, result, n);
        }
    }
}

/* One tile of    y = residual + dropout(activation(sums + bias)) */
static void linear_epilogue(const cpu_linear_sums *from, cpu_tile tile)
{
    WITH_ACTIVATION(from->args, epilogue_tile, from, tile);
}

INLINE void gradient_row(const float *dy, float *z, cpu_mask mask, size_t outputs,
                         tn_activation activation, bool gated)
{
    for (size_t i = 0; i < outputs; i += LANES) {
        size_t n = outputs - i;
        vector d = load(dy + i, n);
        if (mask.threshold)
            d *= dropout_factors(&mask, i);
        if (gated || activation != TN_IDENTITY) {
            value_and_slope f = activate(activation, load(z + i, n));
            if (gated) {
                vector value = load(z + outputs + i, n);
                store(z + outputs + i, d * f.value, n);
                d *= value;
            }
            d *= f.slope;
        }
        store(z + i, d, n);
    }
}

/* One row of dz, which holds z on entry if tn_linear_needs_z. With d = dropout(dy):
 *
 *     dz = d f'(z)
 *     gated:    dgate = d value f'(gate),    dvalue = d f(gate) */
static void linear_gradient(const tn_linear_args *args, const float *dy, float *dz, size_t row)
{
    cpu_mask mask = cpu_mask_of(&args->dropout, row, 0, 0);
    WITH_ACTIVATION(args, gradient_row, dy, dz, mask, args->outputs);
}

#endif
