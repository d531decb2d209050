/* The kernels for NEON. */
#define TILE_ROWS 4
#define TILE_VECTORS 4

#include "cpu/neon/vector.h"

#include "cpu/vector/table.h"

const cpu_kernels cpu_neon_kernels = KERNELS;
