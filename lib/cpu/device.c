/* The team of threads, and the memory that it shares. */
#include "cpu/device.h"

#include "base/memory.h"

#include <omp.h>
#include <pthread.h>
#include <sys/mman.h>

/* Tasks run with subnormal numbers flushed to zero. They arise in the tails of a softmax and in
 * Adam's averages, matter to neither, and can cost a hundred cycles each. Fixing the whole mode
 * also keeps the caller's rounding direction from reaching one thread's results. */
#if defined(__x86_64__)
#include <xmmintrin.h>

enum {
    TASK_MODE = 0x9fc0 /* MXCSR: flush results and inputs, round to nearest, no traps */
};

static uint64_t swap_float_mode(uint64_t mode)
{
    uint64_t previous = _mm_getcsr();
    _mm_setcsr((unsigned)mode);
    return previous;
}
#elif defined(__aarch64__)
enum {
    TASK_MODE = 1 << 24 /* FPCR: the same */
};

static uint64_t swap_float_mode(uint64_t mode)
{
    uint64_t previous;
    __asm__ volatile("mrs %0, fpcr\n\tmsr fpcr, %1" : "=&r"(previous) : "r"(mode) : "memory");
    return previous;
}
#else
enum {
    TASK_MODE
};

static uint64_t swap_float_mode(uint64_t mode)
{
    return mode;
}
#endif

static size_t share_start(const cpu_device *device, size_t count, int thread)
{
    return count * (size_t)thread / (size_t)device->threads;
}

/* A thread begins with its own share, where the last operation is likely to have left the same rows
 * in its cache. Then it steals the others' tasks, since cores are seldom equally fast. */
static void work(cpu_device *device, cpu_task *task, const void *job, size_t count, int thread)
{
    uint64_t mode = swap_float_mode(TASK_MODE);
    cpu_worker *worker = &device->workers[thread];
    worker->kept_b.data = NULL;
    for (int i = 0; i < device->threads; i++) {
        int owner = (thread + i) % device->threads;
        atomic_size_t *next = &device->workers[owner].next_task;
        size_t end = share_start(device, count, owner + 1);
        while (atomic_load_explicit(next, memory_order_relaxed) < end) {
            size_t index = atomic_fetch_add_explicit(next, 1, memory_order_relaxed);
            cpu_prefetch_clear(&worker->prefetcher);
            if (index < end)
                task(worker, job, index);
        }
    }
    swap_float_mode(mode);
}

void cpu_run(cpu_device *device, cpu_task *task, const void *job, size_t count)
{
    for (int i = 0; i < device->threads; i++)
        atomic_store_explicit(&device->workers[i].next_task, share_start(device, count, i),
                              memory_order_relaxed);
    if (count < 2 || device->threads == 1) {
        work(device, task, job, count, 0);
        return;
    }
    /* Always the whole team: OpenMP ends the threads that a smaller one leaves out. */
#pragma omp parallel num_threads(device->threads)
    work(device, task, job, count, omp_get_thread_num());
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

static size_t stack_bytes(void)
{
    size_t bytes = 0;
    pthread_attr_t defaults;
    if (pthread_attr_init(&defaults) == 0) {
        pthread_attr_getstacksize(&defaults, &bytes);
        pthread_attr_destroy(&defaults);
    }
    return bytes + (1 << 16); /* and its guard */
}

static void do_nothing(cpu_worker *worker, const void *job, size_t index)
{
    (void)worker, (void)job, (void)index;
}

tn_status cpu_start_team(cpu_device *device)
{
    size_t threads = (size_t)device->threads;
    void *workers;
    TN_TRY(tn_alloc_block(threads * sizeof(cpu_worker), &workers));
    device->workers = workers;
    for (size_t i = 0; i < threads; i++) {
        device->workers[i].device = device;
        device->workers[i].kernels = device->isa->kernels;
    }
    /* OpenMP ends the process if it cannot make a thread, so see that the stacks fit, and have
     * them made now, before anything else takes the room. */
    if (threads > 1 && !cpu_has_address_space(tn_size_product(threads - 1, stack_bytes())))
        return tn_fail(TN_ERROR_MEMORY,
                       "out of memory: no room for the stacks of %zu threads; use fewer", threads);
    cpu_run(device, do_nothing, NULL, threads);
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
