/* LayerNorm and RMSNorm. One row's arithmetic, and its derivation, are in vector/norm.h. */
#include "cpu/operations.h"

static void forward_rows(cpu_worker *worker, const void *job, size_t first, size_t end)
{
    for (size_t row = first; row < end; row++)
        worker->kernels->norm(job, row);
}

tn_status cpu_norm(tn_device *device, const tn_norm_args *args)
{
    size_t step = cpu_row_step(args->rows, args->width);
    cpu_run_ranges(cpu_of(device), forward_rows, args, args->rows, step);
    return TN_OK;
}

typedef struct backward {
    const tn_norm_args *args;
    const tn_norm_gradients *gradients;
    float *partials; /* [ranges, 2, width] each range's dweight and dbias */
    size_t step;
} backward;

static void backward_rows(cpu_worker *worker, const void *state, size_t first, size_t end)
{
    const backward *job = state;
    size_t width = job->args->width;
    float *partial = job->partials + first / job->step * 2 * width;
    float *dweight =
        job->gradients->weight.data ? memset(partial, 0, width * sizeof *partial) : NULL;
    float *dbias =
        job->gradients->bias.data ? memset(partial + width, 0, width * sizeof *partial) : NULL;
    for (size_t row = first; row < end; row++)
        worker->kernels->norm_backward(job->args, job->gradients, row, dweight, dbias);
}

/* Each row of dx depends on that row alone, but dweight and dbias are sums over all rows. */
tn_status cpu_norm_backward(tn_device *device, const tn_norm_args *args,
                            const tn_norm_gradients *gradients)
{
    if (!gradients->x.data && !gradients->weight.data && !gradients->bias.data)
        return TN_OK;
    cpu_device *cpu = cpu_of(device);
    size_t width = args->width;
    backward job = {args, gradients, .step = cpu_row_step(args->rows, width)};
    size_t ranges = tn_divide_up(args->rows, job.step);
    TN_TRY(cpu_reserve(cpu, CPU_PARTIAL_SUMS, ranges * 2 * width, &job.partials));
    cpu_run_ranges(cpu, backward_rows, &job, args->rows, job.step);
    cpu_reduce(cpu, gradients->weight, (cpu_partial_sums){job.partials, ranges, 2 * width, width});
    cpu_reduce(cpu, gradients->bias,
               (cpu_partial_sums){job.partials + width, ranges, 2 * width, width});
    return TN_OK;
}
