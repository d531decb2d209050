/* The reference for the linear layer and its activations. */
#include "reference/reference.h"

#include <math.h>

#define GELU_CUBIC 0.044715

/* Every activation is z * gate(z). */
static double gate(tn_activation activation, double z)
{
    switch (activation) {
    case TN_RELU:
        return z > 0;
    case TN_RELU_SQUARED:
        return fmax(z, 0);
    case TN_GELU_TANH:
        return (1 + tanh(sqrt(2 / M_PI) * (z + GELU_CUBIC * z * z * z))) / 2;
    case TN_GELU_ERF:
        return (1 + erf(z / sqrt(2))) / 2;
    case TN_SILU:
        return 1 / (1 + exp(-z));
    default:
        return 1;
    }
}

static double gate_slope(tn_activation activation, double z)
{
    double g = gate(activation, z);
    switch (activation) {
    case TN_RELU_SQUARED:
        return z > 0;
    case TN_GELU_TANH:
        return 2 * g * (1 - g) * sqrt(2 / M_PI) * (1 + 3 * GELU_CUBIC * z * z);
    case TN_GELU_ERF:
        return exp(-z * z / 2) / sqrt(2 * M_PI);
    case TN_SILU:
        return g * (1 - g);
    default:
        return 0;
    }
}

static double affine(const tn_linear_args *args, const linear_tensors *values, size_t row,
                     size_t column)
{
    size_t inputs = args->inputs;
    double z = reference_dot(values->x + row * inputs, values->weight + column * inputs, inputs);
    for (size_t i = 0; i < args->lora.count; i++) {
        size_t rank = args->lora.rank, own = column - args->lora.pairs[i].first;
        for (size_t k = 0; own < args->lora.pairs[i].columns && k < rank; k++)
            z += args->lora.scale * values->lora_b[i][own * rank + k] *
                 reference_dot(values->x + row * inputs, values->lora_a[i] + k * inputs, inputs);
    }
    if (values->bias)
        z += values->bias[column];
    if (values->z)
        values->z[row * tn_linear_columns(args) + column] = z;
    return z;
}

void reference_linear(const tn_linear_args *args, const linear_tensors *values)
{
    size_t outputs = args->outputs;
    for (size_t r = 0; r < args->rows; r++) {
        for (size_t i = 0; i < outputs; i++) {
            double z = affine(args, values, r, i);
            double y = z * gate(args->activation, z);
            if (args->gated)
                y *= affine(args, values, r, outputs + i);
            y *= reference_mask(&args->dropout, r, 0, i);
            if (values->residual)
                y += values->residual[r * outputs + i];
            values->y[r * outputs + i] = y;
        }
    }
}

static void affine_backward(const tn_linear_args *args, const linear_tensors *values,
                            const linear_tensors *gradients, size_t row, size_t column, double dz)
{
    size_t inputs = args->inputs;
    if (gradients->x)
        reference_add_scaled(gradients->x + row * inputs, dz, values->weight + column * inputs,
                             inputs);
    if (gradients->weight)
        reference_add_scaled(gradients->weight + column * inputs, dz, values->x + row * inputs,
                             inputs);
    if (gradients->bias)
        gradients->bias[column] += dz;
    for (size_t i = 0; i < args->lora.count; i++) {
        size_t rank = args->lora.rank, own = column - args->lora.pairs[i].first;
        for (size_t k = 0; own < args->lora.pairs[i].columns && k < rank; k++) {
            const double *x = values->x + row * inputs, *a = values->lora_a[i] + k * inputs;
            double d = args->lora.scale * dz, b = values->lora_b[i][own * rank + k];
            if (gradients->x)
                reference_add_scaled(gradients->x + row * inputs, d * b, a, inputs);
            reference_add_scaled(gradients->lora_a[i] + k * inputs, d * b, x, inputs);
            gradients->lora_b[i][own * rank + k] += d * reference_dot(x, a, inputs);
        }
    }
}

void reference_linear_backward(const tn_linear_args *args, const linear_tensors *values,
                               const linear_tensors *gradients)
{
    tn_activation activation = args->activation;
    size_t outputs = args->outputs, columns = tn_linear_columns(args);
    for (size_t r = 0; r < args->rows; r++) {
        for (size_t i = 0; i < outputs; i++) {
            double dy = gradients->y[r * outputs + i] * reference_mask(&args->dropout, r, 0, i);
            double z = tn_linear_needs_z(args) ? values->z[r * columns + i] : 0;
            double dz = dy * (gate(activation, z) + z * gate_slope(activation, z));
            if (args->gated) {
                dz *= values->z[r * columns + outputs + i];
                affine_backward(args, values, gradients, r, outputs + i,
                                dy * z * gate(activation, z));
            }
            affine_backward(args, values, gradients, r, i, dz);
        }
    }
}
