/* GEMM with quantized weights as B. The functions of gemm.h pass such work on to these. */
#ifndef CPU_QUANTIZED_H
#define CPU_QUANTIZED_H

#include "cpu/gemm.h"

enum {
    CPU_QUANT_GEMV_ROWS = 6 /* up to this M, a panel is not worth packing */
};

/* On the calling thread. A is K-major fp32, or comes from cpu_quantize_shared. */
void cpu_quantized_gemm(cpu_worker *worker, const cpu_gemm_args *gemm);

/* Quantizes A into one of the device's buffers, on all threads. */
tn_status cpu_quantize_shared(cpu_device *device, const cpu_operand *operand, cpu_buffer buffer,
                              cpu_view *quantized) TN_CHECKED;

#endif
