/* GEMM, for the linear layer, attention and the classifier. kernels.h has the layouts. */
#ifndef CPU_GEMM_H
#define CPU_GEMM_H

#include "cpu/device.h"

enum {
    CPU_GEMV_ROWS = 8,   /* up to this M, B is not worth packing */
    CPU_PANEL_GRAIN = 32 /* a view into packed cells starts at a multiple of this line and depth */
};

/* A row stride of at least `floats`. Rows an odd number of cache lines apart do not compete for a
 * cache set. */
static inline size_t cpu_spread_stride(size_t floats)
{
    return tn_round_up(floats, CPU_CACHE_LINE_FLOATS) | CPU_CACHE_LINE_FLOATS;
}

/* One GEMM, on the calling thread. Operands that are not packed yet are packed a block at a time. A
 * is fp32 if it is K-major. */
void cpu_gemm(cpu_worker *worker, const cpu_gemm_args *gemm);

/* Runs it as a sum of GEMMs whose K is at most `max_k`, a multiple of CPU_PANEL_GRAIN. */
void cpu_gemm_slices(cpu_worker *worker, const cpu_gemm_args *gemm, size_t max_k,
                     void (*multiply)(cpu_worker *, const cpu_gemm_args *));

/* The view that begins at this line and depth. */
cpu_view cpu_view_from(const cpu_device *device, cpu_view view, size_t line, size_t depth);

/* A view with its size, to be packed once for several GEMMs. */
typedef struct cpu_operand {
    cpu_view view;
    size_t lines, depth;
    bool is_a;
} cpu_operand;

/* The memory that it lies in. */
cpu_region cpu_region_of(const cpu_device *device, const cpu_operand *operand);

/* Its size when packed; 0 if the micro-kernel can read it as it is. */
size_t cpu_packed_floats(const cpu_device *device, const cpu_operand *operand);

/* Packs it into `cells`, on the calling thread. */
cpu_view cpu_pack(const cpu_device *device, const cpu_operand *operand, float *cells);

/* Makes room for it in one of the device's buffers, to be filled piece by piece by
 * cpu_pack_into. */
tn_status cpu_reserve_packed(cpu_device *device, const cpu_operand *operand, cpu_buffer buffer,
                             cpu_view *packed) TN_CHECKED;

/* Packs it into a view of packed cells, on the calling thread. */
void cpu_pack_into(const cpu_device *device, const cpu_operand *operand, cpu_view packed);

/* Packs it into one of the device's buffers, on all threads. */
tn_status cpu_pack_shared(cpu_device *device, const cpu_operand *operand, cpu_buffer buffer,
                          cpu_view *packed) TN_CHECKED;

typedef void cpu_hook(cpu_worker *worker, const void *state, cpu_tile tile);

/* What a caller does around each tile of a GEMM. Any of them may be NULL. */
typedef struct cpu_hooks {
    cpu_hook *begin;    /* prologue: makes the tile's rows of A; see cpu_tile_rows */
    cpu_hook *prefetch; /* gives the worker's prefetcher what the other two will need */
    cpu_hook *finish;   /* epilogue: gets each finished tile of c while it is in cache */
    const void *state;
} cpu_hooks;

/* One GEMM, on all threads. `hooks` may be NULL. */
tn_status cpu_gemm_parallel(cpu_device *device, const cpu_gemm_args *gemm,
                            const cpu_hooks *hooks) TN_CHECKED;

/* If the GEMM's tiles are bands of whole rows, as `begin` requires, the rows in one; else 0. */
size_t cpu_tile_rows(const cpu_device *device, const cpu_gemm_args *gemm);

/* A tile of a matrix of floats. */
static inline cpu_region cpu_tile_region(const float *matrix, size_t stride, cpu_tile tile,
                                         bool is_written)
{
    const float *start = matrix ? matrix + tile.row * stride + tile.column : NULL;
    return (cpu_region){(const char *)start, tile.rows, tile.columns * sizeof(float),
                        stride * sizeof(float), is_written};
}

#endif
