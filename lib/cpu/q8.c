/* Products with q8_0 weights: rounding the left factor to integers, and cutting to fit a worker. */
#include "cpu/q8.h"

enum {
    LEFT_FLOATS = sizeof((cpu_worker *)0)->left / sizeof(float),
    PANEL_BLOCKS = sizeof((cpu_worker *)0)->right / sizeof(float) / CPU_Q8_PANEL_FLOATS,
};

static const cpu_q8_kernels *kernels_of(const cpu_worker *worker)
{
    const cpu_isa *set = worker->device->set;
    return set->vnni ? set->vnni : &set->kernels->q8;
}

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
        cells[job->depth / 2] = kernels_of(worker)->quantize(cells, from, job->depth);
    }
}

tn_status cpu_q8_quantize_shared(cpu_device *device, cpu_gemm_args *product)
{
    rounding job = {product->left, product->depth};
    size_t rows = product->rows, stride = rounded_stride(job.depth);
    TN_TRY(cpu_reserve(device, CPU_PACKED_LEFT, rows * stride, &job.cells));
    cpu_run_ranges(device, round_rows, &job, rows, cpu_row_step(rows, job.depth));
    product->left = (cpu_factor){job.cells, CPU_CELLS, stride};
    return TN_OK;
}

static void multiply_rounded(cpu_worker *worker, const cpu_gemm_args *product)
{
    size_t blocks = product->depth / TN_Q8_BLOCK;
    cpu_q8_gemm_args part = {
        .c = product->c,
        .stride = product->stride,
        .accumulate = product->accumulate,
        .left = product->left.data,
        .steps = (const float *)product->left.data + product->depth / 2,
        .left_stride = product->left.stride,
        .right = product->right.data,
        .right_bytes = tn_dtype_bytes(TN_Q8_0, product->right.stride),
        .rows = product->rows,
        .columns = product->columns,
        .blocks = blocks,
    };
    if (product->rows <= CPU_Q8_STREAMED_ROWS) {
        kernels_of(worker)->gemv(&part);
        return;
    }
    size_t step = tn_divide_up(blocks, tn_divide_up(blocks, PANEL_BLOCKS));
    for (size_t done = 0; done < blocks; done += step) {
        part.left = (const float *)product->left.data + done * CPU_Q8_CELLS;
        part.right = (const char *)product->right.data + done * CPU_Q8_BYTES;
        part.blocks = tn_min(step, blocks - done);
        kernels_of(worker)->multiply_packed(&part, worker->right);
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

void cpu_q8_gemm(cpu_worker *worker, const cpu_gemm_args *product)
{
    if (product->left.layout == CPU_CELLS)
        multiply_rounded(worker, product);
    else
        cpu_gemm_slices(worker, product, PANEL_BLOCKS * TN_Q8_BLOCK, round_and_multiply);
}
