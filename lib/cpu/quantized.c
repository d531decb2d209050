/* GEMM with quantized weights: quantizing A, and splitting K to fit a worker's panel. */
#include "cpu/quantized.h"

enum {
    A_FLOATS = sizeof((cpu_worker *)0)->packed_a / sizeof(float),
    PANEL_BLOCKS = sizeof((cpu_worker *)0)->packed_b / sizeof(float) / CPU_QUANT_PANEL_FLOATS,
};

/* A quantized row is its cells, then its step, padded to a cache line. */
static size_t quantized_stride(size_t depth)
{
    return depth / 2 + CPU_CACHE_LINE_FLOATS;
}

typedef struct quantize_job {
    cpu_view from;
    size_t depth;
    float *cells;
} quantize_job;

static void quantize_rows(cpu_worker *worker, const void *state, size_t first, size_t end)
{
    const quantize_job *job = state;
    for (size_t row = first; row < end; row++) {
        float *cells = job->cells + row * quantized_stride(job->depth);
        const float *from = (const float *)job->from.data + row * job->from.stride;
        cells[job->depth / 2] = worker->device->quantized->quantize_row(cells, from, job->depth);
    }
}

tn_status cpu_quantize_shared(cpu_device *device, const cpu_operand *operand, cpu_buffer buffer,
                              cpu_view *quantized)
{
    quantize_job job = {operand->view, operand->depth};
    size_t rows = operand->lines, stride = quantized_stride(job.depth);
    TN_TRY(cpu_reserve(device, buffer, rows * stride, &job.cells));
    cpu_run_ranges(device, quantize_rows, &job, rows, cpu_row_step(rows, job.depth));
    *quantized = (cpu_view){job.cells, CPU_CELLS, stride};
    return TN_OK;
}

static void multiply_quantized(cpu_worker *worker, const cpu_gemm_args *gemm)
{
    tn_dtype dtype = gemm->b.dtype;
    const cpu_type_kernels *kernels = &worker->device->quantized->types[dtype];
    size_t blocks = gemm->k / CPU_QUANT_BLOCK;
    cpu_quantized_gemm_args slice = {
        .c = gemm->c,
        .stride = gemm->stride,
        .accumulate = gemm->accumulate,
        .a = gemm->a.data,
        .steps = (const float *)gemm->a.data + gemm->k / 2,
        .a_stride = gemm->a.stride,
        .b = gemm->b.data,
        .b_stride = tn_dtype_bytes(dtype, gemm->b.stride),
        .m = gemm->m,
        .n = gemm->n,
        .blocks = blocks,
    };
    if (gemm->m <= CPU_QUANT_GEMV_ROWS) {
        kernels->gemv(&slice);
        return;
    }
    size_t step = tn_divide_up(blocks, tn_divide_up(blocks, PANEL_BLOCKS));
    for (size_t done = 0; done < blocks; done += step) {
        slice.a = (const float *)gemm->a.data + done * CPU_QUANT_CELLS;
        slice.b = (const char *)gemm->b.data + done * tn_dtypes[dtype].block_bytes;
        slice.blocks = tn_min(step, blocks - done);
        kernels->gemm(&slice, worker->packed_b);
        slice.accumulate = true;
    }
}

/* A GEMM whose K fits one panel, as many rows at a time as the worker can hold. */
static void quantize_and_multiply(cpu_worker *worker, const cpu_gemm_args *gemm)
{
    size_t stride = quantized_stride(gemm->k), step = A_FLOATS / stride;
    cpu_gemm_args slice = *gemm;
    slice.a = (cpu_view){worker->packed_a, CPU_CELLS, stride};
    for (size_t row = 0; row < gemm->m; row += step) {
        quantize_job job = {cpu_view_from(worker->device, gemm->a, row, 0), gemm->k,
                            worker->packed_a};
        slice.c = gemm->c + row * gemm->stride;
        slice.m = tn_min(step, gemm->m - row);
        quantize_rows(worker, &job, 0, slice.m);
        multiply_quantized(worker, &slice);
    }
}

void cpu_quantized_gemm(cpu_worker *worker, const cpu_gemm_args *gemm)
{
    if (gemm->a.layout == CPU_CELLS)
        multiply_quantized(worker, gemm);
    else
        cpu_gemm_slices(worker, gemm, PANEL_BLOCKS * CPU_QUANT_BLOCK, quantize_and_multiply);
}
