/* The table of quantized types' kernels. A type has a row here, and its kernels in a file. */
#ifndef CPU_VECTOR_QUANTIZED_TABLE_H
#define CPU_VECTOR_QUANTIZED_TABLE_H

#include "cpu/vector/q4_0_gemv.h"

#define QUANTIZED_KERNELS                                                                          \
    {                                                                                              \
        quantize_row, .types = {                                                                   \
            [TN_Q8_0] = {q8_0_widen_row, q8_0_gemv, q8_0_gemm},                                    \
            [TN_Q4_0] = {q4_0_widen_row, q4_0_gemv_in_groups, q4_0_gemm},                          \
        }                                                                                          \
    }

#endif
