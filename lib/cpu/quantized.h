/* GEMM with quantized weights as B. The functions of gemm.h pass such work on to these. */
#ifndef CPU_QUANTIZED_H
#define CPU_QUANTIZED_H

#include "cpu/gemm.h"

enum {
    CPU_QUANT_GEMV_ROWS = 6 /* up to here, a panel is not worth packing */
};

/* On the calling thread. A is fp32 by line, or has been through the next function. */
void cpu_quantized_gemm(cpu_worker *worker, const cpu_gemm_args *product);

/* Quantizes A into one of the device's buffers, on all threads. */
tn_status cpu_quantize_shared(cpu_device *device, const cpu_operand *operand, cpu_buffer buffer,
                              cpu_factor *quantized) TN_CHECKED;

#endif
