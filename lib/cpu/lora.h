/* LoRA's thin GEMMs in a linear layer. Those with a large result run on a tile of the layer's own
 * GEMM, while it is in cache. */
#ifndef CPU_LORA_H
#define CPU_LORA_H

#include "cpu/gemm.h"

/* Gives each pair's a as a GEMM's B, packed if there are enough rows to be worth it. */
tn_status cpu_lora_begin_forward(cpu_device *device, const tn_linear_args *args,
                                 cpu_view a[TN_ROW_BLOCKS]) TN_CHECKED;

/* These rows of u = scale x a^T, for all pairs. */
void cpu_lora_down(cpu_worker *worker, const tn_linear_args *args, const cpu_view a[TN_ROW_BLOCKS],
                   size_t first, size_t end);

/* Adds u b^T to a tile of z, whose first number is at `sums`. */
void cpu_lora_up(cpu_worker *worker, const tn_linear_args *args, cpu_tile tile, float *sums,
                 size_t stride);

typedef struct cpu_lora_backward {
    const tn_linear_args *args;
    const float *dz;
    float *du; /* [rows, tn_lora_width] times the scale; NULL if the layer has no adapter */
    cpu_view packed_a[TN_ROW_BLOCKS], packed_b[TN_ROW_BLOCKS];
} cpu_lora_backward;

/* Finds memory for du, and packs the matrices that every tile reads. */
tn_status cpu_lora_begin_backward(cpu_device *device, cpu_lora_backward *job) TN_CHECKED;

/* These rows of du, from those of dz. */
void cpu_lora_du(cpu_worker *worker, const cpu_lora_backward *job, size_t first, size_t end);

/* Adds du a to a tile of dx. */
void cpu_lora_dx(cpu_worker *worker, const cpu_lora_backward *job, cpu_tile tile, float *dx);

/* The gradients of a and b, once du is known, and dz and x are packed with their columns as lines.
 */
tn_status cpu_lora_gradients(cpu_device *device, const cpu_lora_backward *job, cpu_view packed_dz,
                             cpu_view packed_x, const tn_linear_gradients *gradients) TN_CHECKED;

/* A bound on the floats of CPU_LORA that all this takes. */
size_t cpu_lora_floats(const tn_workload *workload);

#endif
