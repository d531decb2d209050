/* The activation functions and their derivatives, on packs. */
#ifndef CUDA_ACTIVATION_CUH
#define CUDA_ACTIVATION_CUH

#include "pack.cuh"

#include "backend/operations.h"

#include <math.h>

/* Exactly 0 or 1 far from the origin, so the derivatives below saturate cleanly. */
__device__ __forceinline__ float sigmoid(float z)
{
    return fast_reciprocal(1 + fast_exp2(-LOG2_E * z));
}

/* gelu(z) = z (1 + tanh u) / 2 = z sigmoid(2u),    2u = GELU_LINEAR z + GELU_CUBIC z^3 */
constexpr float GELU_LINEAR = 1.5957691216f; /* 2 sqrt(2 / pi) */
constexpr float GELU_CUBIC = 0.044715f * GELU_LINEAR;

__device__ __forceinline__ float gelu_gate(float z)
{
    return sigmoid(z * (GELU_LINEAR + GELU_CUBIC * z * z));
}

__device__ __forceinline__ float normal_cdf(float z)
{
    return 0.5f + 0.5f * erff((float)M_SQRT1_2 * z);
}

__device__ __forceinline__ float normal_pdf(float z)
{
    return 0.3989422804f * fast_exp2(-0.5f * LOG2_E * z * z);
}

template <int N>
__device__ __forceinline__ pack<N> activate(tn_activation activation, pack<N> z)
{
    if (activation == TN_RELU) {
        FOR_EACH (i, N)
            z[i] = z[i] < 0 ? 0 : z[i];
    } else if (activation == TN_RELU_SQUARED) {
        FOR_EACH (i, N)
            z[i] = z[i] < 0 ? 0 : z[i] * z[i];
    } else if (activation == TN_GELU_TANH) {
        FOR_EACH (i, N)
            z[i] *= gelu_gate(z[i]);
    } else if (activation == TN_GELU_ERF) {
        FOR_EACH (i, N)
            z[i] *= normal_cdf(z[i]);
    } else if (activation == TN_SILU) {
        FOR_EACH (i, N)
            z[i] *= sigmoid(z[i]);
    }
    return z;
}

/* The derivative of `activate`. Each smooth one is z g(z), so it is g(z) + z g'(z); and where
 * g = sigmoid(a), g' = g (1 - g) a'. */
template <int N>
__device__ __forceinline__ pack<N> derivative(tn_activation activation, pack<N> z)
{
    if (activation == TN_GELU_TANH) {
        FOR_EACH (i, N) {
            float gate = gelu_gate(z[i]);
            z[i] = gate + z[i] * gate * (1 - gate) * (GELU_LINEAR + 3 * GELU_CUBIC * z[i] * z[i]);
        }
    } else if (activation == TN_GELU_ERF) {
        FOR_EACH (i, N)
            z[i] = normal_cdf(z[i]) + z[i] * normal_pdf(z[i]);
    } else if (activation == TN_SILU) {
        FOR_EACH (i, N) {
            float gate = sigmoid(z[i]);
            z[i] = gate + z[i] * gate * (1 - gate);
        }
    } else if (activation == TN_RELU_SQUARED) {
        FOR_EACH (i, N)
            z[i] = z[i] < 0 ? 0 : 2 * z[i];
    } else {
        FOR_EACH (i, N)
            z[i] = activation == TN_IDENTITY || z[i] > 0 ? 1 : 0;
    }
    return z;
}

#endif
