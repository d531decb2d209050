/* The linear layer for a few rows, as in decoding. */
#ifndef CPU_GEMV_H
#define CPU_GEMV_H

#include "cpu/device.h"

/* Whether the next function takes such a call. */
bool cpu_is_gemv(const tn_linear_args *args);

tn_status cpu_linear_gemv(cpu_device *device, const tn_linear_args *args) TN_CHECKED;

#endif
