/* Operations for the public tensors. No model uses them, so they are not in the table of functions
 * that every backend must fill. */
#ifndef CPU_GENERAL_H
#define CPU_GENERAL_H

#include "backend/backend.h"
#include "base/strided.h"

/*     c[..., i, j] = sum_k a[..., i, k] * b[..., k, j]
 *
 * All three have the same first axes. c is dense; in a and in b, one of the last two strides is 1.
 */
typedef struct tn_matmul_args {
    tn_strided c, a, b;
    bool accumulate;
} tn_matmul_args;

tn_status tn_cpu_matmul(tn_device *device, const tn_matmul_args *args);

typedef enum tn_unary {
    TN_UNARY_RELU,
    TN_UNARY_GELU,
    TN_UNARY_SIGMOID,
    TN_UNARY_TANH,
} tn_unary;

/*     y = f(x);    or, if dy is given,    dx += dy f'(x)
 *
 * Only GELU's slope depends on what x then holds. The others are found from y. */
typedef struct tn_unary_args {
    tn_unary kind;
    size_t count;
    const float *x, *dy;
    float *y, *dx;
} tn_unary_args;

void tn_cpu_unary(tn_device *device, const tn_unary_args *args);

/*     to += dropout(from),    with the same mask for the same key */
typedef struct tn_add_dropped_args {
    float *to;
    const float *from;
    size_t count;
    float rate;
    uint64_t key;
} tn_add_dropped_args;

void tn_cpu_add_dropped(tn_device *device, const tn_add_dropped_args *args);

#endif
