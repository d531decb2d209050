/* Every kernel, gathered into the table that an instruction set's folder gives a name to. */
#ifndef CPU_VECTOR_TABLE_H
#define CPU_VECTOR_TABLE_H

#include "cpu/vector/activations.h"
#include "cpu/vector/attention_decode.h"
#include "cpu/vector/gemv_transposed.h"
#include "cpu/vector/linear.h"
#include "cpu/vector/microkernel.h"
#include "cpu/vector/norm.h"
#include "cpu/vector/quantized_table.h"
#include "cpu/vector/rows.h"
#include "cpu/vector/softmax.h"
#include "cpu/vector/update.h"

#define KERNELS                                                                                    \
    {                                                                                              \
        .floats = GEMM_KERNELS, .gemv_transposed = gemv_transposed, .widen = widen,                \
        .narrow = narrow, .widen_scaled = widen_scaled, .add = add, .scale = scale,                \
        .add_dropped = add_dropped, .drop = drop, .rotate = rotate, .sum = sum, .dot = dot,        \
        .linear_epilogue = linear_epilogue, .linear_gradient = linear_gradient, .norm = norm,      \
        .norm_backward = norm_backward, .raise_maxima = raise_maxima,                              \
        .exponentiate = exponentiate, .score_gradients = score_gradients,                          \
        .sum_squares = sum_squares, .update = update, .quantized = QUANTIZED_KERNELS,              \
        .score_keys = score_keys, .weigh_values = weigh_values, .apply_unary = apply_unary,        \
    }

#endif
