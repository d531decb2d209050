/* Products whose right factor is q8_0 and CPU_BY_LINE. Those of product.h pass them on to these. */
#ifndef CPU_Q8_H
#define CPU_Q8_H

#include "cpu/gemm.h"

enum {
    CPU_Q8_STREAMED_ROWS = 6 /* up to here, a panel is not worth packing */
};

/* On the calling thread. The left factor is fp32 by line, or has been through the next function. */
void cpu_q8_gemm(cpu_worker *worker, const cpu_gemm_args *product);

/* Rounds a product's left factor to integers, once for all its tiles, on all threads. */
tn_status cpu_q8_quantize_shared(cpu_device *device, cpu_gemm_args *product) TN_CHECKED;

#endif
