/* The linear layer for a few rows, whose time is that of reading the weights.
 *
 * A token makes scores of such calls, each of some microseconds, so what counts is that memory is
 * never idle: x is packed once, the threads meet once, and tasks are short, to end together. */
#include "cpu/gemv.h"

#include "cpu/q8.h"

enum {
    TASK_BYTES = 64 << 10 /* of weights, at least */
};

typedef struct few_rows {
    cpu_gemm_args product;
    cpu_linear_sums sums;
} few_rows;

bool cpu_is_gemv(const tn_linear_args *args)
{
    return args->rows <= CPU_GEMV_ROWS && !args->z;
}

static void multiply_lines(cpu_worker *worker, cpu_gemm_args part, float *c, size_t line,
                           size_t lines)
{
    const cpu_device *device = worker->device;
    part.c = c;
    part.right = cpu_factor_from(device, part.right, line, 0);
    part.columns = lines;
    if (part.right.dtype == TN_Q8_0)
        cpu_q8_gemm(worker, &part);
    else
        device->multiplier->gemv(&part, device->round);
}

static void find_outputs(cpu_worker *worker, const void *state, size_t first, size_t end)
{
    const few_rows *job = state;
    const tn_linear_args *args = job->sums.args;
    for (size_t i = first; args->bias && i < end; i += CPU_LINE_FLOATS)
        __builtin_prefetch(args->bias + i);
    multiply_lines(worker, job->product, job->sums.sums + first, first, end - first);
    if (args->gated)
        multiply_lines(worker, job->product, job->sums.values + first, args->outputs + first,
                       end - first);
    worker->kernels->finish_linear(&job->sums, (cpu_tile){0, args->rows, first, end - first});
}

static tn_status pack_x(cpu_device *device, cpu_gemm_args *product)
{
    if (product->right.dtype == TN_Q8_0)
        return cpu_q8_quantize_shared(device, product);
    cpu_operand x = {product->left, product->rows, product->depth, .is_left = true};
    return cpu_pack_shared(device, &x, CPU_PACKED_LEFT, &product->left);
}

tn_status cpu_linear_gemv(cpu_device *device, const tn_linear_args *args)
{
    few_rows job = {
        .product = {.stride = args->outputs,
                    .left = {args->x, CPU_BY_LINE, args->inputs},
                    .right = {args->weight[0].matrix.data, CPU_BY_LINE, args->inputs,
                              args->weight[0].matrix.dtype},
                    .rows = args->rows,
                    .depth = args->inputs},
        .sums = {args, .sums = args->y, .stride = args->outputs},
    };
    TN_TRY(pack_x(device, &job.product));
    if (args->gated)
        TN_TRY(cpu_reserve(device, CPU_INTERMEDIATE, args->rows * args->outputs, &job.sums.values));
    size_t lines =
        tn_divide_up(TASK_BYTES, tn_dtype_bytes(args->weight[0].matrix.dtype, args->inputs));
    size_t grain = args->weight[0].matrix.dtype == TN_Q8_0 && args->rows > CPU_Q8_STREAMED_ROWS
                       ? CPU_Q8_PANEL_LINES
                       : CPU_LINE_FLOATS;
    cpu_run_ranges(device, find_outputs, &job, args->outputs, tn_round_up(lines, grain));
    return TN_OK;
}
