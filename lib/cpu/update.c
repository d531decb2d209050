/* The gradient's norm, and the optimizer's step. The arithmetic is in vector/update.h. */
#include "cpu/operations.h"

#include <math.h>

enum {
    MAX_RANGES = 4 * CPU_TASKS
};

static size_t step_for(size_t count)
{
    return tn_round_up(cpu_row_step(count, 1), CPU_TASK_FLOATS);
}

typedef struct squares {
    const float *values;
    double *partials;
    size_t step;
} squares;

static void sum_range(cpu_worker *worker, const void *job, size_t first, size_t end)
{
    const squares *sum = job;
    sum->partials[first / sum->step] =
        worker->kernels->sum_squares(sum->values + first, end - first);
}

tn_status cpu_sum_squares(tn_device *device, double *total, const float *values, size_t count)
{
    double partials[MAX_RANGES] = {0};
    squares job = {values, partials, step_for(count)};
    cpu_run_ranges(cpu_of(device), sum_range, &job, count, job.step);
    for (size_t i = 0; i < MAX_RANGES; i++)
        *total += partials[i];
    return TN_OK;
}

float cpu_clipping(float clip, const double *squared_norm)
{
    if (clip == 0)
        return 1;
    double factor = clip / (sqrt(*squared_norm) + 1e-6);
    return factor >= 1 ? 1 : (float)factor;
}

static void update_range(cpu_worker *worker, const void *job, size_t first, size_t end)
{
    const tn_update_args *args = job;
    worker->kernels->update(args, cpu_clipping(args->clip, args->squared_norm), first, end - first);
    for (size_t i = first; args->rounded && i < end; i++)
        args->rounded[i] = tn_float_to_bf16(args->weights[i]);
}

tn_status cpu_update(tn_device *device, const tn_update_args *args)
{
    cpu_run_ranges(cpu_of(device), update_range, args, args->count, step_for(args->count));
    return TN_OK;
}
