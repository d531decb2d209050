/* The CPU's entries in the backend table, and what they share. backend/operations.h says what
 * each one means. Activations are fp32. */
#ifndef CPU_OPERATIONS_H
#define CPU_OPERATIONS_H

#include "cpu/device.h"

tn_status cpu_embedding(tn_device *, const tn_embedding_args *);
tn_status cpu_embedding_backward(tn_device *, const tn_embedding_args *,
                                 const tn_embedding_gradients *);
tn_status cpu_norm(tn_device *, const tn_norm_args *);
tn_status cpu_norm_backward(tn_device *, const tn_norm_args *, const tn_norm_gradients *);
tn_status cpu_linear(tn_device *, const tn_linear_args *);
tn_status cpu_linear_backward(tn_device *, const tn_linear_args *, const tn_linear_gradients *);
tn_status cpu_rope(tn_device *, const tn_rope_args *);
tn_status cpu_attention(tn_device *, const tn_attention_args *);
tn_status cpu_attention_backward(tn_device *, const tn_attention_args *,
                                 const tn_attention_gradients *);
tn_status cpu_classifier(tn_device *, const tn_classifier_args *, const tn_classifier_gradients *);
tn_status cpu_sample(tn_device *, const tn_sample_args *);
tn_status cpu_dpo(tn_device *, const tn_dpo_args *);
tn_status cpu_copy_rows(tn_device *, const tn_copy_rows_args *);
tn_status cpu_add(tn_device *, void *to, const void *from, size_t count);
tn_status cpu_zero(tn_device *, void *memory, size_t bytes);
tn_status cpu_sum_squares(tn_device *, double *total, const float *values, size_t count);
tn_status cpu_update(tn_device *, const tn_update_args *);
tn_status cpu_muon(tn_device *, const tn_muon_args *);
size_t cpu_muon_bytes(tn_device *, const tn_muon_args *);

/* The factor on the gradient. A norm of NaN gives NaN. */
float cpu_clipping(float clip, const double *squared_norm);

/* A sum that several tasks contribute to. Each writes a partial sum of its own, and those are then
 * added in order. */
typedef struct cpu_partial_sums {
    const float *data; /* [count, stride] */
    size_t count, stride, width;
} cpu_partial_sums;

/* Puts the total in `to`, [width], if it is wanted. */
void cpu_reduce(cpu_device *device, tn_gradient to, cpu_partial_sums partials);

#endif
