/* The kernels for any processor. */
#define TILE_ROWS 4
#define TILE_VECTORS 2

#include "cpu/portable/vector.h"

#include "cpu/vector/table.h"

const cpu_kernels cpu_portable_kernels = KERNELS;
