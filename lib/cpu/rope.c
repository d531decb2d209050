/* Rotary positions. Backward is the same turn by the opposite angle. */
#include "cpu/operations.h"

static void rope_rows(cpu_worker *worker, const void *job, size_t first, size_t end)
{
    const tn_rope_args *args = job;
    for (size_t row = first; row < end; row++) {
        float *x = (float *)args->x + row * args->stride;
        const float *angles = args->angles + (size_t)args->positions[row] * args->head_size;
        for (size_t head = 0; head < args->heads; head++)
            worker->kernels->rotate(x + head * args->head_size, angles, args->inverse ? -1 : 1,
                                    args->head_size / 2);
    }
}

tn_status cpu_rope(tn_device *device, const tn_rope_args *args)
{
    size_t step = cpu_row_step(args->rows, args->heads * args->head_size);
    cpu_run_ranges(cpu_of(device), rope_rows, args, args->rows, step);
    return TN_OK;
}
