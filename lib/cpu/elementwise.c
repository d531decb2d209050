/* Activation functions and dropout on whole arrays. */
#include "base/random.h"
#include "cpu/device.h"
#include "cpu/general.h"

enum {
    STEP = 4 * CPU_TASK_FLOATS
};

static void unary_range(cpu_worker *worker, const void *job, size_t first, size_t end)
{
    worker->kernels->apply_unary(job, first, end);
}

void tn_cpu_unary(tn_device *device, const tn_unary_args *args)
{
    cpu_run_ranges(cpu_of(device), unary_range, args, args->count, STEP);
}

/* Each range is like a row of a model's, with a key of its own. */
static void dropout_range(cpu_worker *worker, const void *job, size_t first, size_t end)
{
    const tn_add_dropped_args *args = job;
    cpu_mask mask = {.key = (uint32_t)tn_random(args->key, first),
                     .threshold = tn_dropout_threshold(args->rate),
                     .scale = 1 / (1 - args->rate)};
    worker->kernels->add_dropped(args->to + first, args->from + first, 1, &mask, end - first);
}

void tn_cpu_add_dropped(tn_device *device, const tn_add_dropped_args *args)
{
    cpu_run_ranges(cpu_of(device), dropout_range, args, args->count, STEP);
}
