/* Packing operands for GEMM in int8. cpu_gemm takes that path when it is given the views made here.
 * int8_kernels.h has the method. */
#ifndef CPU_INT8_H
#define CPU_INT8_H

#include "cpu/gemm.h"

enum {
    CPU_INT8_NARROWEST = 128 /* a narrower layer does not earn back the packing */
};

/* Whether a weight of this shape is multiplied in int8. A few rows are left to the GEMV, which
 * reads the weight where it lies. */
static inline bool cpu_int8_takes(const cpu_device *device, size_t rows, size_t inputs,
                                  size_t outputs)
{
    return device->base.precision == TN_PRECISION_INT8 && rows > CPU_GEMV_ROWS &&
           tn_min(inputs, outputs) >= CPU_INT8_NARROWEST;
}

/* An operand's view once it is packed, but for the data. A K-major A becomes rows, and any other
 * operand panels. */
cpu_view cpu_int8_packed_form(const cpu_operand *operand);

/* Makes room for an operand in one of the device's buffers. */
tn_status cpu_int8_reserve(cpu_device *device, const cpu_operand *operand, cpu_buffer buffer,
                           cpu_view *packed) TN_CHECKED;

/* Packs K-major fp32 as A, on the calling thread. */
void cpu_int8_pack_rows(const cpu_device *device, cpu_operand operand, cpu_view packed);

/* Packs fp32 into one of the device's buffers, on all threads. */
tn_status cpu_int8_pack_shared(cpu_device *device, const cpu_operand *operand, cpu_buffer buffer,
                               cpu_view *packed) TN_CHECKED;

typedef struct cpu_weight {
    const tn_row_block *blocks;
    size_t rows, inputs;
    tn_packed_weight *kept; /* or NULL */
} cpu_weight;

/* A weight as B: K-major for forward, and MN-major for backward. It is packed on all threads,
 * unless it was kept from an earlier call; into CPU_PACKED_B, if it is not to be kept. */
tn_status cpu_int8_pack_weight(cpu_device *device, cpu_weight weight, cpu_layout layout,
                               cpu_view *packed) TN_CHECKED;

/* Packs and keeps, unless that is done, each `section` rows of a weight in one row block as a B of
 * their own, in both layouts. */
tn_status cpu_int8_keep_sections(cpu_device *device, cpu_weight weight, size_t section) TN_CHECKED;

/* The section that begins at `row`. */
cpu_view cpu_int8_section(cpu_weight weight, size_t section, size_t row, cpu_layout layout);

#endif
