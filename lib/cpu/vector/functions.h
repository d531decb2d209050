/* The exponential and the activation functions. Each gives NaN for NaN. */
#ifndef CPU_VECTOR_FUNCTIONS_H
#define CPU_VECTOR_FUNCTIONS_H

#include "cpu/vector/vector.h"

/*     exp(x) = 2^n exp(r),    n = round(x / log 2),    r = x - n log 2
 *
 * to a few units in the last place of x or of the result. At the two clamps the exponent field of
 * 2^n is all zeros and all ones, so the tails are exactly 0 and infinity. */
INLINE vector exponential(vector x)
{
    /* Adding 1.5 * 2^23 rounds to an integer and leaves it in the low bits; 127 is the bias. */
    const vector shifter = splat(0x1.8p23f + 127);
    x = smaller(splat(89), larger(splat(-88), x));
    vector shifted = fused(x, splat(1.44269504f), shifter);
    vector r = fused(shifted - shifter, splat(-0.693147181f), x);

    /* A polynomial of degree 5, taken in pairs of terms so that they need not wait on each other.
     */
    vector square = r * r;
    vector p = fused(r, splat(8.29031e-3f), splat(4.189793e-2f));
    p = fused(square, p, fused(r, splat(0.16667636f), splat(0.4999915f)));
    p = fused(square, p, fused(r, splat(0.9999997f), splat(1)));
    return p * (vector)((words)shifted << 23);
}

/* A function's value and derivative. Whichever the caller ignores is never computed. */
typedef struct value_and_slope {
    vector value, slope;
} value_and_slope;

/* For f = x s with s = sigmoid(u(x)):    f' = s + x u' s (1 - s)
 *
 * Far from 0, s is exactly 0 or 1, and so is f'. */
INLINE value_and_slope times_sigmoid(vector x, vector minus_u, vector u_slope)
{
    vector s = 1.0f / (1.0f + exponential(minus_u));
    vector value = x * s;
    return (value_and_slope){value, fused(value * (1.0f - s), u_slope, s)};
}

INLINE value_and_slope silu(vector x)
{
    return times_sigmoid(x, -x, splat(1));
}

/*     x (1 + tanh(t)) / 2 = x sigmoid(2 t),    t = sqrt(2 / pi) (x + 0.044715 x^3) */
INLINE value_and_slope gelu_tanh(vector x)
{
    const float linear = 1.59576912f, cubic = linear * 0.044715f;
    vector square = x * x;
    return times_sigmoid(x, x * fused(square, splat(-cubic), splat(-linear)),
                         fused(square, splat(3 * cubic), splat(linear)));
}

/* For f = x Phi(x):    f' = Phi(x) + x exp(-x^2 / 2) / sqrt(2 pi)
 *
 * The normal distribution's tail is formula 26.2.17 of Abramowitz and Stegun, good to 8e-8. */
INLINE value_and_slope gelu_erf(vector x)
{
    vector density = 0.39894228f * exponential(-0.5f * x * x);
    vector t = 1.0f / fused(larger(-x, x), splat(0.2316419f), splat(1));
    vector p = fused(t, splat(1.330274429f), splat(-1.821255978f));
    p = fused(t, p, splat(1.781477937f));
    p = fused(t, p, splat(-0.356563782f));
    p = fused(t, p, splat(0.319381530f));
    vector tail = density * t * p;
    vector below = choose(x < 0.0f, tail, 1.0f - tail);
    return (value_and_slope){x * below, fused(x, density, below)};
}

INLINE value_and_slope relu_squared(vector x)
{
    vector positive = larger(splat(0), x);
    return (value_and_slope){positive * positive, positive + positive};
}

INLINE value_and_slope activate(tn_activation activation, vector x)
{
    switch (activation) {
    case TN_RELU:
        return (value_and_slope){larger(splat(0), x), choose(x > 0.0f, splat(1), splat(0))};
    case TN_RELU_SQUARED:
        return relu_squared(x);
    case TN_GELU_TANH:
        return gelu_tanh(x);
    case TN_GELU_ERF:
        return gelu_erf(x);
    case TN_SILU:
        return silu(x);
    default:
        return (value_and_slope){x, splat(1)};
    }
}

#endif
