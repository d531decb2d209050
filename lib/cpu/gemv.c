/* GEMV: the linear layer for a few rows, as in decoding. It is bound by memory bandwidth.
 *
 * There are dozens of such calls per token, each of some microseconds, so memory must never be
 * idle: x is packed once, one parallel loop covers all the row blocks, and the threads get equal
 * shares, to end together. */
#include "cpu/gemv.h"

#include "cpu/lora.h"
#include "cpu/quantized.h"

enum {
    TASK_BYTES = 256 << 10,     /* of weights; in much less, the streams are too short to be fast */
    LEAST_TASK_BYTES = 64 << 10 /* less is not worth handing to another thread */
};

typedef struct gemv_job {
    cpu_linear_sums sums;
    cpu_view packed_x, quantized_x; /* each is made only if some row block needs it */
} gemv_job;

bool cpu_is_gemv(const tn_linear_args *args)
{
    return args->rows <= CPU_GEMV_ROWS && !args->z;
}

/* Columns `first` to `end` of x weight^T, written from `c` on. */
static void multiply_columns(cpu_worker *worker, const gemv_job *job, float *c, size_t first,
                             size_t end)
{
    const cpu_device *device = worker->device;
    const tn_linear_args *args = job->sums.args;
    cpu_gemm_args gemm = {c, args->outputs, .m = args->rows, .k = args->inputs};
    cpu_tile tile = {0, args->rows, first, end - first};
    for (; first < end; first += gemm.n, gemm.c += gemm.n) {
        cpu_operand weight = cpu_weight_rows(args, first, end);
        gemm.b = weight.view;
        gemm.n = weight.lines;
        if (cpu_is_integer(gemm.b)) {
            gemm.a = job->quantized_x;
            cpu_quantized_gemm(worker, &gemm);
        } else {
            gemm.a = job->packed_x;
            device->gemm_kernels->gemv(&gemm, device->is_bf16);
        }
    }
    cpu_lora_up(worker, args, tile, c, args->outputs);
}

static void compute_outputs(cpu_worker *worker, const void *state, size_t first, size_t end)
{
    const gemv_job *job = state;
    const tn_linear_args *args = job->sums.args;
    for (size_t i = first; args->bias && i < end; i += CPU_CACHE_LINE_FLOATS)
        __builtin_prefetch(args->bias + i);
    multiply_columns(worker, job, job->sums.sums + first, first, end);
    if (args->gated)
        multiply_columns(worker, job, job->sums.values + first, args->outputs + first,
                         args->outputs + end);
    worker->kernels->linear_epilogue(&job->sums, (cpu_tile){0, args->rows, first, end - first});
}

static tn_status prepare_x(cpu_device *device, gemv_job *job)
{
    const tn_linear_args *args = job->sums.args;
    cpu_operand x = {{args->x, CPU_K_MAJOR, args->inputs}, args->rows, args->inputs, .is_a = true};
    for (size_t i = 0; i < TN_ROW_BLOCKS && args->weight[i].rows; i++) {
        bool is_quantized = tn_dtype_is_quantized(args->weight[i].matrix.dtype);
        if (is_quantized && !job->quantized_x.data)
            TN_TRY(cpu_quantize_shared(device, &x, CPU_PACKED_X, &job->quantized_x));
        if (!is_quantized && !job->packed_x.data)
            TN_TRY(cpu_pack_shared(device, &x, CPU_PACKED_A, &job->packed_x));
    }
    return TN_OK;
}

/* Given enough work, all threads get as many tasks. No result depends on where they are cut. */
static size_t task_lines(const cpu_device *device, const tn_linear_args *args)
{
    size_t bytes = args->outputs * tn_dtype_bytes(args->weight[0].matrix.dtype, args->inputs);
    size_t tasks = tn_round_up(tn_divide_up(bytes, TASK_BYTES), (size_t)device->threads);
    return tn_divide_up(args->outputs, tn_min(tasks, tn_divide_up(bytes, LEAST_TASK_BYTES)));
}

tn_status cpu_linear_gemv(cpu_device *device, const tn_linear_args *args)
{
    gemv_job job = {{args, .sums = args->y, .stride = args->outputs}};
    TN_TRY(prepare_x(device, &job));
    if (args->gated)
        TN_TRY(cpu_reserve(device, CPU_INTERMEDIATE, args->rows * args->outputs, &job.sums.values));
    bool packs_panels = job.quantized_x.data && args->rows > CPU_QUANT_GEMV_ROWS;
    size_t grain = packs_panels ? CPU_QUANT_PANEL_LINES : CPU_CACHE_LINE_FLOATS;
    size_t step = tn_round_up(task_lines(device, args), grain);
    cpu_run_ranges(device, compute_outputs, &job, args->outputs, step);
    return TN_OK;
}
