/* The kernels for AVX2. */
#define TILE_ROWS 6
#define TILE_VECTORS 2

#include "cpu/avx2/vector.h"

#include "cpu/vector/table.h"

const cpu_kernels cpu_avx2_kernels = KERNELS;
