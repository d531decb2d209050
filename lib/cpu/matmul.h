/* Products of stacks of matrices, for the public tensors. No model uses them, so they are not in
 * the table of functions that every backend must fill. */
#ifndef CPU_MATMUL_H
#define CPU_MATMUL_H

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

#endif
