/* GEMM with quantized weights: quantizing A, and splitting K to fit a worker's panel. */
#include "cpu/quantized.h"

enum {
    LEFT_FLOATS = sizeof((cpu_worker *)0)->left / sizeof(float),
    PANEL_BLOCKS = sizeof((cpu_worker *)0)->right / sizeof(float) / CPU_QUANT_PANEL_FLOATS,
};

/* A rounded row is its cells, then its step, padded to a cache line. */
static size_t rounded_stride(size_t depth)
{
    return depth / 2 + CPU_LINE_FLOATS;
}

typedef struct rounding {
    cpu_factor from;
    size_t depth;
    float *cells;
} rounding;

static void round_rows(cpu_worker *worker, const void *state, size_t first, size_t end)
{
    const rounding *job = state;
    for (size_t row = first; row < end; row++) {
        float *cells = job->cells + row * rounded_stride(job->depth);
        const float *from = (const float *)job->from.data + row * job->from.stride;
        cells[job->depth / 2] = worker->device->quantized->quantize_row(cells, from, job->depth);
    }
}

tn_status cpu_quantize_shared(cpu_device *device, const cpu_operand *operand, cpu_buffer buffer,
                              cpu_factor *quantized)
{
    rounding job = {operand->factor, operand->depth};
    size_t rows = operand->lines, stride = rounded_stride(job.depth);
    TN_TRY(cpu_reserve(device, buffer, rows * stride, &job.cells));
    cpu_run_ranges(device, round_rows, &job, rows, cpu_row_step(rows, job.depth));
    *quantized = (cpu_factor){job.cells, CPU_CELLS, stride};
    return TN_OK;
}

static void multiply_rounded(cpu_worker *worker, const cpu_gemm_args *product)
{
    tn_dtype dtype = product->right.dtype;
    const cpu_type_kernels *kernels = &worker->device->quantized->types[dtype];
    size_t blocks = product->depth / CPU_QUANT_BLOCK;
    cpu_quantized_gemm_args part = {
        .c = product->c,
        .stride = product->stride,
        .accumulate = product->accumulate,
        .left = product->left.data,
        .steps = (const float *)product->left.data + product->depth / 2,
        .left_stride = product->left.stride,
        .right = product->right.data,
        .right_bytes = tn_dtype_bytes(dtype, product->right.stride),
        .rows = product->rows,
        .columns = product->columns,
        .blocks = blocks,
    };
    if (product->rows <= CPU_QUANT_GEMV_ROWS) {
        kernels->gemv(&part);
        return;
    }
    size_t step = tn_divide_up(blocks, tn_divide_up(blocks, PANEL_BLOCKS));
    for (size_t done = 0; done < blocks; done += step) {
        part.left = (const float *)product->left.data + done * CPU_QUANT_CELLS;
        part.right = (const char *)product->right.data + done * tn_dtypes[dtype].block_bytes;
        part.blocks = tn_min(step, blocks - done);
        kernels->gemm(&part, worker->right);
        part.accumulate = true;
    }
}

/* A product no deeper than a panel, as many rows at a time as the worker can hold. */
static void round_and_multiply(cpu_worker *worker, const cpu_gemm_args *product)
{
    size_t stride = rounded_stride(product->depth), step = LEFT_FLOATS / stride;
    cpu_gemm_args part = *product;
    part.left = (cpu_factor){worker->left, CPU_CELLS, stride};
    for (size_t row = 0; row < product->rows; row += step) {
        rounding job = {cpu_factor_from(worker->device, product->left, row, 0), product->depth,
                        worker->left};
        part.c = product->c + row * product->stride;
        part.rows = tn_min(step, product->rows - row);
        round_rows(worker, &job, 0, part.rows);
        multiply_rounded(worker, &part);
    }
}

void cpu_quantized_gemm(cpu_worker *worker, const cpu_gemm_args *product)
{
    if (product->left.layout == CPU_CELLS)
        multiply_rounded(worker, product);
    else
        cpu_gemm_slices(worker, product, PANEL_BLOCKS * CPU_QUANT_BLOCK, round_and_multiply);
}
