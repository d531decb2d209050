/* Matrix products, for the linear layer, attention and the classifier. */
#ifndef CPU_GEMM_H
#define CPU_GEMM_H

#include "cpu/device.h"

enum {
    CPU_GEMV_ROWS = 8,   /* up to here, a product is not worth packing for */
    CPU_PANEL_GRAIN = 32 /* a packed factor may be entered at multiples of this line and depth */
};

/* A stride for rows of so many floats. An odd number of cache lines apart, they do not compete for
 * a cache set. */
static inline size_t cpu_spread_stride(size_t floats)
{
    return tn_round_up(floats, CPU_LINE_FLOATS) | CPU_LINE_FLOATS;
}

/* One product, on the calling thread. Factors that are not packed yet are packed a block at a
 * time. The left one is fp32 if it is by line. */
void cpu_gemm(cpu_worker *worker, const cpu_gemm_args *product);

/* The same as a sum of products no deeper than `most_depth`, a multiple of CPU_PANEL_GRAIN. */
void cpu_gemm_slices(cpu_worker *worker, const cpu_gemm_args *product, size_t most_depth,
                     void (*multiply)(cpu_worker *, const cpu_gemm_args *));

/* The part of a factor that begins at this line and depth. */
cpu_factor cpu_factor_from(const cpu_device *device, cpu_factor factor, size_t line, size_t depth);

/* A whole factor, to be packed once for several products. */
typedef struct cpu_operand {
    cpu_factor factor;
    size_t lines, depth;
    bool is_left;
} cpu_operand;

/* The memory that it lies in. */
cpu_region cpu_region_of(const cpu_device *device, const cpu_operand *operand);

/* The room that it takes when packed; 0 if the micro-kernel can read it as it is. */
size_t cpu_packed_floats(const cpu_device *device, const cpu_operand *operand);

/* Packs it into `cells`, on the calling thread. */
cpu_factor cpu_pack(const cpu_device *device, const cpu_operand *operand, float *cells);

/* Makes room for it in one of the device's buffers, to be filled in parts by cpu_pack_into. */
tn_status cpu_reserve_packed(cpu_device *device, const cpu_operand *operand, cpu_buffer buffer,
                             cpu_factor *packed) TN_CHECKED;

/* Packs it into the part of a packed factor that begins at `packed`, on the calling thread. */
void cpu_pack_into(const cpu_device *device, const cpu_operand *operand, cpu_factor packed);

/* Packs it into one of the device's buffers, on all threads. */
tn_status cpu_pack_shared(cpu_device *device, const cpu_operand *operand, cpu_buffer buffer,
                          cpu_factor *packed) TN_CHECKED;

typedef void cpu_hook(cpu_worker *worker, const void *state, cpu_tile tile);

/* What a caller does around each tile of a product. Any of them may be NULL. */
typedef struct cpu_hooks {
    cpu_hook *begin;    /* makes the tile's rows of the left factor; see cpu_tile_rows */
    cpu_hook *prefetch; /* adds to the worker's lookahead what the other two will need */
    cpu_hook *finish;   /* gets each part of c once it is complete, while it is still in cache */
    const void *state;
} cpu_hooks;

/* One product, on all threads. `hooks` may be NULL. */
tn_status cpu_gemm_parallel(cpu_device *device, const cpu_gemm_args *product,
                            const cpu_hooks *hooks) TN_CHECKED;

/* If the product's tiles are bands of whole rows, as `begin` requires, the rows in one; else 0. */
size_t cpu_tile_rows(const cpu_device *device, const cpu_gemm_args *product);

/* A tile of a matrix of floats. */
static inline cpu_region cpu_tile_region(const float *matrix, size_t stride, cpu_tile tile,
                                         bool is_written)
{
    const float *start = matrix ? matrix + tile.row * stride + tile.column : NULL;
    return (cpu_region){(const char *)start, tile.rows, tile.columns * sizeof(float),
                        stride * sizeof(float), is_written};
}

#endif
