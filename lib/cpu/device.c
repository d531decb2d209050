/* Running tasks on the pool, and the memory that its threads share. */
#include "cpu/device.h"

#include "base/float_mode.h"
#include "base/memory.h"
#include "base/pool.h"

#include <sys/mman.h>

typedef struct loop {
    cpu_worker *workers;
    cpu_task *task;
    const void *job;
    uint64_t number;
} loop;

static void run_task(void *context, size_t index, int thread)
{
    const loop *running = context;
    cpu_worker *worker = &running->workers[thread];
    if (worker->last_loop != running->number) {
        worker->last_loop = running->number;
        worker->kept_b.data = NULL;
    }
    cpu_prefetch_clear(&worker->prefetcher);
    running->task(worker, running->job, index);
}

/* Tasks run with subnormal numbers flushed to zero. They arise in the tails of a softmax and in
 * Adam's averages, matter to neither, and can cost a hundred cycles each. Fixing the whole mode
 * also keeps the caller's rounding direction from reaching the results. */
void cpu_run(cpu_device *device, cpu_task *task, const void *job, size_t count)
{
    uint64_t mode = tn_float_mode();
    tn_set_float_mode(TN_FLUSH_TO_ZERO);
    /* On a cache line of its own, since other cores read it while this one writes its stack. */
    struct {
        _Alignas(128) loop running;
    } line = {{device->workers, task, job, ++device->workers[0].loops_started}};
    tn_pool_run(device->base.pool, run_task, &line.running, count);
    tn_set_float_mode(mode);
}

typedef struct ranges {
    cpu_range_task *task;
    const void *job;
    size_t count, step;
} ranges;

static void run_range(cpu_worker *worker, const void *job, size_t index)
{
    const ranges *all = job;
    size_t first = index * all->step;
    all->task(worker, all->job, first, tn_min(first + all->step, all->count));
}

void cpu_run_ranges(cpu_device *device, cpu_range_task *task, const void *job, size_t count,
                    size_t step)
{
    cpu_run(device, run_range, &(ranges){task, job, count, step}, tn_divide_up(count, step));
}

bool cpu_has_address_space(size_t bytes)
{
    void *trial = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return trial != MAP_FAILED && munmap(trial, bytes) == 0;
}

tn_status cpu_start_threads(cpu_device *device, int threads)
{
    TN_TRY(tn_pool_create(threads, &device->base.pool));
    device->threads = tn_pool_threads(device->base.pool);
    void *workers;
    TN_TRY(tn_alloc_block((size_t)device->threads * sizeof(cpu_worker), &workers));
    device->workers = workers;
    for (int i = 0; i < device->threads; i++) {
        device->workers[i].device = device;
        device->workers[i].kernels = device->isa->kernels;
        device->workers[i].last_loop = device->workers[i].loops_started = 0;
    }
    return TN_OK;
}

tn_status cpu_reserve(cpu_device *device, cpu_buffer buffer, size_t floats, float **data)
{
    if (floats > device->buffers[buffer].floats) {
        void *larger;
        free(TN_TAKE(device->buffers[buffer].data));
        device->buffers[buffer].floats = 0;
        TN_TRY(tn_alloc_block(tn_size_product(floats, sizeof(float)), &larger));
        device->buffers[buffer].data = larger;
        device->buffers[buffer].floats = floats;
    }
    *data = device->buffers[buffer].data;
    return TN_OK;
}
