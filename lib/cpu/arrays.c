/* Copying, zeroing and adding whole arrays. */
#include "cpu/operations.h"

enum {
    STEP = 4 * CPU_TASK_FLOATS
};

static void copy_rows(cpu_worker *worker, const void *job, size_t first, size_t end)
{
    const tn_copy_rows_args *args = job;
    size_t to_size = tn_dtype_size(args->to_type), from_size = tn_dtype_size(args->from_type);
    for (size_t row = first; row < end; row++) {
        size_t to_row =
            tn_paged_row(args->to_pages, args->to_rows ? (size_t)args->to_rows[row] : row);
        size_t from_row = args->from_rows ? (size_t)args->from_rows[row] : row;
        void *to = (char *)args->to + to_row * args->to_stride * to_size;
        const void *from = (const char *)args->from + from_row * args->from_stride * from_size;
        if (args->to_type == args->from_type)
            memcpy(to, from, args->width * to_size);
        else if (args->to_type == TN_F32)
            worker->kernels->widen(to, from, args->from_type, args->width);
        else
            worker->kernels->narrow(to, args->to_type, from, args->width);
    }
}

tn_status cpu_copy_rows(tn_device *device, const tn_copy_rows_args *args)
{
    cpu_run_ranges(cpu_of(device), copy_rows, args, args->rows,
                   cpu_row_step(args->rows, args->width));
    return TN_OK;
}

static void zero_bytes(cpu_worker *worker, const void *job, size_t first, size_t end)
{
    (void)worker;
    char *const *memory = job;
    memset(*memory + first, 0, end - first);
}

tn_status cpu_zero(tn_device *device, void *memory, size_t bytes)
{
    char *start = memory;
    cpu_run_ranges(cpu_of(device), zero_bytes, &start, bytes, STEP * sizeof(float));
    return TN_OK;
}

typedef struct summation {
    tn_gradient to;
    cpu_partial_sums partials;
} summation;

static void sum_columns(cpu_worker *worker, const void *job, size_t first, size_t end)
{
    const summation *sum = job;
    float *to = (float *)sum->to.data + first;
    if (!sum->to.accumulate)
        memset(to, 0, (end - first) * sizeof *to);
    for (size_t partial = 0; partial < sum->partials.count; partial++)
        worker->kernels->add(to, sum->partials.data + partial * sum->partials.stride + first,
                             end - first);
}

void cpu_reduce(cpu_device *device, tn_gradient to, cpu_partial_sums partials)
{
    if (!to.data || (to.accumulate && partials.count == 0))
        return;
    size_t step = tn_round_up(STEP / (partials.count + 1) + 1, CPU_CACHE_LINE_FLOATS);
    cpu_run_ranges(device, sum_columns, &(summation){to, partials}, partials.width, step);
}

tn_status cpu_add(tn_device *device, void *to, const void *from, size_t count)
{
    cpu_reduce(cpu_of(device), (tn_gradient){to, true}, (cpu_partial_sums){from, 1, count, count});
    return TN_OK;
}
