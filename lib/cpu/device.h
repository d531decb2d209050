/* The CPU as a device: its kernels, its pool of threads and their scratch memory.
 *
 * An operation splits its work into tasks by shape alone, and no two tasks write the same element.
 * So it does not matter which thread runs which, and any number of threads gives the same bits. */
#ifndef CPU_DEVICE_H
#define CPU_DEVICE_H

#include "backend/backend.h"
#include "cpu/isa.h"

#include <stdatomic.h>

enum {
    CPU_TASKS = 16,            /* how many a loop aims for at least, if its shape allows */
    CPU_TASK_FLOATS = 1 << 12, /* a task with less to do than this is not worth handing out */

    /* The largest block that a GEMM packs at once (BLIS's MC, NC and KC). B's 128 KB stay in the L2
     * cache, and a strip of A in L1. */
    CPU_BLOCK_M = 96,
    CPU_BLOCK_N = 128,
    CPU_BLOCK_CELLS = 256,

    CPU_KEPT_FLOATS = 1 << 16,
    CPU_SCRATCH_FLOATS = 9 << 14,
    CPU_CACHE_LINE_FLOATS = 16,
};

typedef struct cpu_device cpu_device;

/* One thread's own memory. Pages that it never touches cost nothing. */
typedef struct cpu_worker {
    _Alignas(128) const cpu_device *device;
    const cpu_kernels *kernels;
    uint64_t loops_started;    /* counted in the first worker, whose thread starts them */
    uint64_t last_loop;        /* the number of the latest in which this thread had a task */
    cpu_prefetcher prefetcher; /* empty when a task begins */
    cpu_view kept_b;           /* packed by an earlier task of this loop, or without data */
    _Alignas(128) float packed_a[CPU_BLOCK_M * (CPU_BLOCK_CELLS + CPU_CACHE_LINE_FLOATS)];
    float packed_b[CPU_BLOCK_N * CPU_BLOCK_CELLS];
    float kept_b_cells[CPU_KEPT_FLOATS];
    float scratch[CPU_SCRATCH_FLOATS]; /* for the task; GEMMs use only the three above */
} cpu_worker;

/* Memory that all threads share during one operation. */
typedef enum cpu_buffer {
    CPU_PACKED_A,
    CPU_PACKED_B,
    CPU_PACKED_DZ,
    CPU_PACKED_X,
    CPU_INTERMEDIATE,
    CPU_PARTIAL_SUMS,
    CPU_LORA,
    CPU_BUFFER_COUNT,
} cpu_buffer;

struct cpu_device {
    tn_device base;
    const cpu_isa *isa;
    const cpu_gemm_kernels *gemm_kernels;
    const cpu_quantized_kernels *quantized;
    bool is_bf16; /* GEMM operands are rounded to bf16 */
    int threads;
    cpu_worker *workers;
    struct {
        void *data;
        size_t floats;
    } buffers[CPU_BUFFER_COUNT];
};

static inline cpu_device *cpu_of(tn_device *device)
{
    return (cpu_device *)device;
}

/* Makes the pool, which may get fewer threads, and a worker for each. */
tn_status cpu_start_threads(cpu_device *device, int threads) TN_CHECKED;

/* Whether the process may still map this much more memory. */
bool cpu_has_address_space(size_t bytes);

/* A buffer of at least `floats`, holding garbage. It never shrinks, so a steady step allocates
 * nothing. */
tn_status cpu_reserve(cpu_device *device, cpu_buffer buffer, size_t floats,
                      float **data) TN_CHECKED;

/* Runs task(worker, job, 0) to task(worker, job, count - 1), and waits for them. */
typedef void cpu_task(cpu_worker *worker, const void *job, size_t index);
void cpu_run(cpu_device *device, cpu_task *task, const void *job, size_t count);

/* Splits `count` items into ranges of `step`, and runs a task on each. */
typedef void cpu_range_task(cpu_worker *worker, const void *job, size_t first, size_t end);
void cpu_run_ranges(cpu_device *device, cpu_range_task *task, const void *job, size_t count,
                    size_t step);

/* A step for `rows` rows of `width` floats each: it makes at most 4 * CPU_TASKS ranges. */
static inline size_t cpu_row_step(size_t rows, size_t width)
{
    return tn_max(tn_divide_up(rows, 4 * CPU_TASKS), tn_divide_up(CPU_TASK_FLOATS, width));
}

#endif
