/* Activation functions on their own, outside a linear layer. */
#ifndef CPU_VECTOR_ACTIVATIONS_H
#define CPU_VECTOR_ACTIVATIONS_H

#include "cpu/vector/functions.h"

/*     tanh |x| = (1 - e) / (1 + e),    e = exp(-2 |x|)
 *
 * Near 0 that subtraction would lose the digits, so there it is Taylor's series. */
INLINE vector hyperbolic_tangent(vector x)
{
    vector size = larger(-x, x), e = exponential(-2.0f * size), square = x * x;
    vector far = (1.0f - e) / (1.0f + e);
    vector p = fused(square, splat(62.0f / 2835), splat(-17.0f / 315));
    p = fused(square, fused(square, p, splat(2.0f / 15)), splat(-1.0f / 3));
    return choose(size < 0.3f, fused(x * square, p, x), choose(x < 0.0f, -far, far));
}

INLINE vector unary_value(tn_unary kind, vector x)
{
    switch (kind) {
    case TN_UNARY_RELU:
        return activate(TN_RELU, x).value;
    case TN_UNARY_GELU:
        return gelu_erf(x).value;
    case TN_UNARY_SIGMOID:
        return 1.0f / (1.0f + exponential(-x));
    default:
        return hyperbolic_tangent(x);
    }
}

INLINE vector unary_slope(tn_unary kind, vector x, vector y)
{
    switch (kind) {
    case TN_UNARY_RELU:
        return activate(TN_RELU, y).slope;
    case TN_UNARY_GELU:
        return gelu_erf(x).slope;
    case TN_UNARY_SIGMOID:
        return y * (1.0f - y);
    default:
        return 1.0f - y * y;
    }
}

static void apply_unary(const tn_unary_args *arguments, size_t first, size_t end)
{
    tn_unary_args args = *arguments;
    for (size_t i = first; i < end; i += LANES) {
        size_t n = end - i;
        vector x = load(args.x + i, n);
        if (args.dy) {
            vector slope = unary_slope(args.kind, x, load(args.y + i, n));
            store(args.dx + i, fused(load(args.dy + i, n), slope, load(args.dx + i, n)), n);
        } else {
            store(args.y + i, unary_value(args.kind, x), n);
        }
    }
}

#endif
