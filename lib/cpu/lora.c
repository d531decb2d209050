/* LoRA (low-rank adaptation) in a linear layer. For each pair, with dz standing for its columns:
 *
 *     u = scale x a^T,      z += u b^T
 *     du = scale dz b,      dx += du a,      da = du^T x,      db = dz^T u */
#include "cpu/lora.h"

#include "cpu/operations.h"

tn_status cpu_lora_begin_forward(cpu_device *device, const tn_linear_args *args,
                                 cpu_view a[TN_ROW_BLOCKS])
{
    const tn_lora_args *lora = &args->lora;
    cpu_operand operand = {{NULL, CPU_K_MAJOR, args->inputs}, lora->rank, args->inputs};
    size_t floats = args->rows > CPU_GEMV_ROWS ? cpu_packed_floats(device, &operand) : 0;
    float *cells;
    TN_TRY(cpu_reserve(device, CPU_LORA, lora->count * floats, &cells));
    for (size_t i = 0; i < lora->count; i++) {
        operand.view.data = lora->pairs[i].a.data;
        operand.view.dtype = lora->pairs[i].a.dtype;
        a[i] = floats ? cpu_pack(device, &operand, cells + i * floats) : operand.view;
    }
    return TN_OK;
}

void cpu_lora_down(cpu_worker *worker, const tn_linear_args *args, const cpu_view a[TN_ROW_BLOCKS],
                   size_t first, size_t end)
{
    const tn_lora_args *lora = &args->lora;
    size_t width = tn_lora_width(lora);
    float *u = (float *)lora->u + first * width;
    cpu_view x = {(const float *)args->x + first * args->inputs, CPU_K_MAJOR, args->inputs};
    for (size_t i = 0; i < lora->count; i++)
        cpu_gemm(worker, &(cpu_gemm_args){u + i * lora->rank, width, false, x, a[i], end - first,
                                          lora->rank, args->inputs});
    worker->kernels->scale(u, u, lora->scale, 0, (end - first) * width);
}

void cpu_lora_up(cpu_worker *worker, const tn_linear_args *args, cpu_tile tile, float *sums,
                 size_t stride)
{
    const tn_lora_args *lora = &args->lora;
    size_t width = tn_lora_width(lora);
    for (size_t i = 0; i < lora->count; i++) {
        const tn_lora_pair *pair = &lora->pairs[i];
        size_t first = tn_max(tile.column, pair->first);
        size_t end = tn_min(tile.column + tile.columns, pair->first + pair->columns);
        if (first >= end)
            continue;
        cpu_view b = {pair->b.data, CPU_K_MAJOR, lora->rank, pair->b.dtype};
        cpu_gemm_args gemm = {
            .c = sums + (first - tile.column),
            .stride = stride,
            .accumulate = true,
            .a = {(const float *)lora->u + tile.row * width + i * lora->rank, CPU_K_MAJOR, width},
            .b = cpu_view_from(worker->device, b, first - pair->first, 0),
            .m = tile.rows,
            .n = end - first,
            .k = lora->rank,
        };
        cpu_gemm(worker, &gemm);
    }
}

/* A [depth, lines] matrix, as a GEMM's B. */
static cpu_operand operand_of(tn_matrix matrix, size_t depth, size_t lines)
{
    return (cpu_operand){{matrix.data, CPU_MN_MAJOR, lines, matrix.dtype}, lines, depth};
}

tn_status cpu_lora_begin_backward(cpu_device *device, cpu_lora_backward *job)
{
    const tn_linear_args *args = job->args;
    const tn_lora_args *lora = &args->lora;
    cpu_operand a[TN_ROW_BLOCKS], b[TN_ROW_BLOCKS];
    size_t du_floats = tn_round_up(args->rows * tn_lora_width(lora), CPU_CACHE_LINE_FLOATS);
    size_t floats = du_floats;
    for (size_t i = 0; i < lora->count; i++) {
        a[i] = operand_of(lora->pairs[i].a, lora->rank, args->inputs);
        b[i] = operand_of(lora->pairs[i].b, lora->pairs[i].columns, lora->rank);
        floats += cpu_packed_floats(device, &a[i]) + cpu_packed_floats(device, &b[i]);
    }
    TN_TRY(cpu_reserve(device, CPU_LORA, floats, &job->du));
    float *cells = job->du + du_floats;
    for (size_t i = 0; i < lora->count; i++) {
        job->packed_a[i] = cpu_pack(device, &a[i], cells);
        cells += cpu_packed_floats(device, &a[i]);
        job->packed_b[i] = cpu_pack(device, &b[i], cells);
        cells += cpu_packed_floats(device, &b[i]);
    }
    return TN_OK;
}

size_t cpu_lora_floats(const tn_workload *workload)
{
    if (workload->rank == 0)
        return 0;
    size_t widest = tn_max(workload->columns, workload->width) + CPU_PANEL_GRAIN;
    return tn_size_product(tn_size_sum(workload->rows, 2 * widest),
                           TN_ROW_BLOCKS * tn_round_up(workload->rank, CPU_PANEL_GRAIN));
}

void cpu_lora_du(cpu_worker *worker, const cpu_lora_backward *job, size_t first, size_t end)
{
    const tn_lora_args *lora = &job->args->lora;
    size_t width = tn_lora_width(lora), columns = tn_linear_columns(job->args);
    float *du = job->du + first * width;
    for (size_t i = 0; i < lora->count; i++) {
        cpu_gemm_args gemm = {
            .c = du + i * lora->rank,
            .stride = width,
            .a = {job->dz + first * columns + lora->pairs[i].first, CPU_K_MAJOR, columns},
            .b = job->packed_b[i],
            .m = end - first,
            .n = lora->rank,
            .k = lora->pairs[i].columns,
        };
        cpu_gemm(worker, &gemm);
    }
    worker->kernels->scale(du, du, lora->scale, 0, (end - first) * width);
}

void cpu_lora_dx(cpu_worker *worker, const cpu_lora_backward *job, cpu_tile tile, float *dx)
{
    const tn_lora_args *lora = &job->args->lora;
    size_t width = tn_lora_width(lora), inputs = job->args->inputs;
    for (size_t i = 0; i < lora->count; i++) {
        cpu_gemm_args gemm = {
            .c = dx + tile.row * inputs + tile.column,
            .stride = inputs,
            .accumulate = true,
            .a = {job->du + tile.row * width + i * lora->rank, CPU_K_MAJOR, width},
            .b = cpu_view_from(worker->device, job->packed_a[i], tile.column, 0),
            .m = tile.rows,
            .n = tile.columns,
            .k = lora->rank,
        };
        cpu_gemm(worker, &gemm);
    }
}

/* gradient = left^T right, a sum over the batch's rows. */
static tn_status sum_over_rows(cpu_device *device, tn_gradient gradient, cpu_operand left,
                               cpu_operand right)
{
    cpu_gemm_args gemm = {gradient.data, right.lines, gradient.accumulate, left.view,
                          right.view,    left.lines,  right.lines,         left.depth};
    return gradient.data ? cpu_gemm_parallel(device, &gemm, NULL) : TN_OK;
}

tn_status cpu_lora_gradients(cpu_device *device, const cpu_lora_backward *job, cpu_view packed_dz,
                             cpu_view packed_x, const tn_linear_gradients *gradients)
{
    const tn_linear_args *args = job->args;
    const tn_lora_args *lora = &args->lora;
    size_t rows = args->rows, rank = lora->rank, width = tn_lora_width(lora);
    cpu_operand x = {packed_x, args->inputs, rows};
    for (size_t i = 0; i < lora->count; i++) {
        const tn_lora_pair *pair = &lora->pairs[i];
        cpu_operand u = {{(const float *)lora->u + i * rank, CPU_MN_MAJOR, width}, rank, rows};
        cpu_operand du = {{job->du + i * rank, CPU_MN_MAJOR, width}, rank, rows};
        cpu_operand dz = {
            {job->dz + pair->first, CPU_MN_MAJOR, tn_linear_columns(args)}, pair->columns, rows};
        if (pair->first % CPU_PANEL_GRAIN == 0)
            dz.view = cpu_view_from(device, packed_dz, pair->first, 0);
        TN_TRY(sum_over_rows(device, gradients->lora_b[i], dz, u));
        TN_TRY(sum_over_rows(device, gradients->lora_a[i], du, x));
    }
    return TN_OK;
}
