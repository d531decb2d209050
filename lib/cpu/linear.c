/* The linear layer: its three products. The elementwise part is in vector/linear.h. */
#include "cpu/gemm.h"
#include "cpu/gemv.h"
#include "cpu/operations.h"

static void finish_tile(cpu_worker *worker, const void *sums, cpu_tile tile)
{
    worker->kernels->finish_linear(sums, tile);
}

static void prefetch_outputs(cpu_worker *worker, const void *state, cpu_tile tile)
{
    const cpu_linear_sums *sums = state;
    const tn_linear_args *args = sums->args;
    cpu_prefetch_later(&worker->ahead, cpu_tile_region(args->residual, args->outputs, tile, false));
    if (sums->sums != args->y)
        cpu_prefetch_later(&worker->ahead, cpu_tile_region(args->y, args->outputs, tile, true));
}

tn_status cpu_linear(tn_device *device, const tn_linear_args *args)
{
    cpu_device *cpu = cpu_of(device);
    if (cpu_is_gemv(args))
        return cpu_linear_gemv(cpu, args);
    bool keeps_z = args->z && tn_linear_needs_z(args);
    cpu_linear_sums sums = {args, .sums = keeps_z ? args->z : args->y,
                            .stride = keeps_z ? tn_linear_columns(args) : args->outputs};
    cpu_gemm_args product = {
        .c = sums.sums,
        .stride = sums.stride,
        .left = {args->x, CPU_BY_LINE, args->inputs},
        .right = {args->weight[0].matrix.data, CPU_BY_LINE, args->inputs,
                  args->weight[0].matrix.dtype},
        .rows = args->rows,
        .columns = args->outputs,
        .depth = args->inputs,
    };
    if (args->gated) {
        /* All the gates first, so that each tile of values can be finished at once. */
        TN_TRY(cpu_gemm_parallel(cpu, &product, NULL));
        if (keeps_z)
            sums.values = sums.sums + args->outputs;
        else
            TN_TRY(cpu_reserve(cpu, CPU_INTERMEDIATE, args->rows * args->outputs, &sums.values));
        product.c = sums.values;
        product.right = cpu_factor_from(cpu, product.right, args->outputs, 0);
    }
    bool is_bare =
        !tn_linear_needs_z(args) && !args->bias && !args->residual && args->dropout.rate == 0;
    cpu_hooks hooks = {NULL, prefetch_outputs, is_bare ? NULL : finish_tile, &sums};
    return cpu_gemm_parallel(cpu, &product, &hooks);
}

typedef struct backward {
    const tn_linear_args *args;
    const float *dy;
    float *dz;         /* NULL if it is dy */
    float *bias_parts; /* [ranges, columns], or NULL */
    size_t step;
    cpu_operand factors[2]; /* dz and x, for dweight: their rows are its depth */
    cpu_factor packed[2];
} backward;

static cpu_operand rows_of(const cpu_device *device, cpu_operand whole, size_t first, size_t end)
{
    return (cpu_operand){cpu_factor_from(device, whole.factor, 0, first), whole.lines, end - first};
}

/* All that backward does to some rows besides multiplying them, in one visit to memory. It takes dy
 * back through dropout and the activation, sums the result's rows, and packs them with x's. */
static void prepare_rows(cpu_worker *worker, const void *state, size_t first, size_t end)
{
    const backward *job = state;
    const cpu_device *device = worker->device;
    size_t columns = tn_linear_columns(job->args);
    float *dbias = job->bias_parts ? job->bias_parts + first / job->step * columns : NULL;
    if (dbias)
        memset(dbias, 0, columns * sizeof *dbias);
    for (size_t row = first; row < end; row++) {
        const float *dy = job->dy + row * job->args->outputs;
        float *dz = job->dz ? job->dz + row * columns : NULL;
        if (dz)
            worker->kernels->linear_gradient(job->args, dy, dz, row);
        if (dbias)
            worker->kernels->add(dbias, dz ? dz : dy, columns);
    }
    for (size_t i = 0; i < 2; i++) {
        cpu_operand rows = rows_of(device, job->factors[i], first, end);
        cpu_pack_into(device, &rows, cpu_factor_from(device, job->packed[i], 0, first));
    }
}

static void prepare_tile(cpu_worker *worker, const void *job, cpu_tile tile)
{
    prepare_rows(worker, job, tile.row, tile.row + tile.rows);
}

static void prefetch_rows(cpu_worker *worker, const void *state, cpu_tile tile)
{
    const backward *job = state;
    const cpu_device *device = worker->device;
    tile.columns = job->args->outputs;
    if (job->dz)
        cpu_prefetch_later(&worker->ahead, cpu_tile_region(job->dy, tile.columns, tile, false));
    for (size_t i = 0; i < 2; i++) {
        cpu_operand rows = rows_of(device, job->factors[i], tile.row, tile.row + tile.rows);
        cpu_prefetch_later(&worker->ahead, cpu_region_of(device, &rows));
        rows.factor = cpu_factor_from(device, job->packed[i], 0, tile.row);
        cpu_region cells = cpu_region_of(device, &rows);
        cells.is_written = true;
        cpu_prefetch_later(&worker->ahead, cells);
    }
}

/* Finds memory for dz and for the packed factors. */
static tn_status plan_backward(cpu_device *cpu, backward *job)
{
    const tn_linear_args *args = job->args;
    size_t columns = tn_linear_columns(args);
    if (tn_linear_needs_z(args))
        job->dz = args->z;
    else if (args->dropout.rate != 0)
        TN_TRY(cpu_reserve(cpu, CPU_INTERMEDIATE, args->rows * columns, &job->dz));
    const float *dz = job->dz ? job->dz : job->dy;
    job->factors[0] = (cpu_operand){{dz, CPU_BY_DEPTH, columns}, columns, args->rows};
    job->factors[1] =
        (cpu_operand){{args->x, CPU_BY_DEPTH, args->inputs}, args->inputs, args->rows};
    TN_TRY(cpu_reserve_packed(cpu, &job->factors[0], CPU_PACKED_DZ, &job->packed[0]));
    return cpu_reserve_packed(cpu, &job->factors[1], CPU_PACKED_X, &job->packed[1]);
}

/* Since z[r][o] = sum_i x[r][i] weight[o][i] + bias[o]:
 *
 *     dx = dz weight,    dweight = dz^T x,    dbias = the sum of the rows of dz */
tn_status cpu_linear_backward(tn_device *device, const tn_linear_args *args,
                              const tn_linear_gradients *gradients)
{
    cpu_device *cpu = cpu_of(device);
    size_t columns = tn_linear_columns(args);
    backward job = {args, gradients->y};
    TN_TRY(plan_backward(cpu, &job));
    cpu_gemm_args dx = {
        .c = gradients->x.data,
        .stride = args->inputs,
        .accumulate = gradients->x.accumulate,
        .left = {job.factors[0].factor.data, CPU_BY_LINE, columns},
        .right = {args->weight[0].matrix.data, CPU_BY_DEPTH, args->inputs,
                  args->weight[0].matrix.dtype},
        .rows = args->rows,
        .columns = args->inputs,
        .depth = columns,
    };
    cpu_gemm_args dweight = {
        .c = gradients->weight.data,
        .stride = args->inputs,
        .accumulate = gradients->weight.accumulate,
        .left = job.packed[0],
        .right = job.packed[1],
        .rows = columns,
        .columns = args->inputs,
        .depth = args->rows,
    };

    /* If dx is cut by rows alone, each of its tiles prepares its own. */
    size_t tile_rows = cpu_tile_rows(cpu, &dx);
    job.step = tile_rows ? tile_rows : tn_round_up(cpu_row_step(args->rows, columns), 8);
    size_t ranges = tn_divide_up(args->rows, job.step);
    if (gradients->bias.data)
        TN_TRY(cpu_reserve(cpu, CPU_PARTIAL_SUMS, ranges * columns, &job.bias_parts));
    if (tile_rows) {
        TN_TRY(cpu_gemm_parallel(cpu, &dx, &(cpu_hooks){prepare_tile, prefetch_rows, NULL, &job}));
    } else {
        cpu_run_ranges(cpu, prepare_rows, &job, args->rows, job.step);
        TN_TRY(cpu_gemm_parallel(cpu, &dx, NULL));
    }
    cpu_sum_parts(cpu, gradients->bias, (cpu_parts){job.bias_parts, ranges, columns, columns});
    return cpu_gemm_parallel(cpu, &dweight, NULL);
}
