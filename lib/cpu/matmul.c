/* Batched GEMM, on matrices read in place by their strides. */
#include "cpu/gemm.h"
#include "cpu/general.h"

static cpu_view view_of(const tn_strided *stack, size_t index, size_t line_axis, size_t depth_axis)
{
    const float *data = stack->data + tn_strided_offset(stack, stack->rank - 2, index);
    if (stack->strides[depth_axis] == 1)
        return (cpu_view){data, CPU_K_MAJOR, stack->strides[line_axis]};
    return (cpu_view){data, CPU_MN_MAJOR, stack->strides[depth_axis]};
}

static cpu_gemm_args gemm_of(const tn_matmul_args *args, size_t index)
{
    size_t down = args->c.rank - 2, across = down + 1;
    return (cpu_gemm_args){
        .c = args->c.data + tn_strided_offset(&args->c, down, index),
        .stride = args->c.lengths[across],
        .accumulate = args->accumulate,
        .a = view_of(&args->a, index, down, across),
        .b = view_of(&args->b, index, across, down),
        .m = args->c.lengths[down],
        .n = args->c.lengths[across],
        .k = args->a.lengths[across],
    };
}

static void multiply_range(cpu_worker *worker, const void *job, size_t first, size_t end)
{
    for (size_t index = first; index < end; index++) {
        cpu_gemm_args gemm = gemm_of(job, index);
        cpu_gemm(worker, &gemm);
    }
}

/* With many matrices, each thread takes whole ones. With few, all threads share each. */
tn_status tn_cpu_matmul(tn_device *device, const tn_matmul_args *args)
{
    cpu_gemm_args gemm = gemm_of(args, 0);
    size_t size = gemm.m * gemm.n, count = tn_strided_count(&args->c) / size;
    if (count >= CPU_TASKS) {
        cpu_run_ranges(cpu_of(device), multiply_range, args, count, cpu_row_step(count, size));
        return TN_OK;
    }
    for (size_t index = 0; index < count; index++) {
        gemm = gemm_of(args, index);
        TN_TRY(cpu_gemm_parallel(cpu_of(device), &gemm, NULL));
    }
    return TN_OK;
}
