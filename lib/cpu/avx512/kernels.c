/* The kernels for AVX-512. */
#include "cpu/avx512/vector.h"

#include "cpu/vector/table.h"

const cpu_kernels cpu_avx512_kernels = KERNELS;
