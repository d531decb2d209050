/* The instruction sets, and the choice among them. */
#ifndef CPU_ISA_H
#define CPU_ISA_H

#include "base/error.h"
#include "cpu/int8_kernels.h"

typedef struct cpu_isa {
    const char *name;
    bool (*is_available)(void);
    const cpu_kernels *kernels;
    const cpu_int8_kernels *int8;
    const cpu_gemm_kernels *bf16;      /* NULL without bf16 instructions */
    bool faster_than_blas;             /* our GEMM was measured faster on large tiles too */
    const cpu_quantized_kernels *vnni; /* NULL if those of `kernels` serve */
    size_t int8_width;                 /* tn_device's, as measured */
} cpu_isa;

/* The one that LMPIPE_ISA names, or else the best that this processor has. */
tn_status cpu_choose_isa(const cpu_isa **isa) TN_CHECKED;

#endif
