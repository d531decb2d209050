/* OpenBLAS, for large fp32 GEMMs. It is optional: without it, our kernels do all the work. */
#ifndef CPU_BLAS_H
#define CPU_BLAS_H

#include "cpu/device.h"

/* Whether this GEMM should go to OpenBLAS, which is loaded the first time that one should. The
 * answer depends on the shape, the instruction set and what is installed, and never on the number
 * of threads. Split it into fewer than 2 * CPU_TASKS tiles: OpenBLAS may have only 50 buffers. */
bool cpu_blas_takes(const cpu_device *device, const cpu_gemm_args *gemm);

/* One tile of such a GEMM, on the calling thread. */
void cpu_blas_gemm(const cpu_gemm_args *gemm);

#endif
