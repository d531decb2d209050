/* The linear layer: its three products. The elementwise part is in vector/linear.h. */
#include "cpu/few_rows.h"
#include "cpu/operations.h"
#include "cpu/product.h"

static void finish_tile(cpu_worker *worker, const void *sums, cpu_tile tile)
{
    worker->kernels->finish_linear(sums, tile);
}

tn_status cpu_linear(tn_device *device, const tn_linear_args *args)
{
    cpu_device *cpu = cpu_of(device);
    if (cpu_has_few_rows(args))
        return cpu_linear_few_rows(cpu, args);
    bool keeps_z = args->z && args->activation != TN_IDENTITY;
    cpu_linear_sums sums = {args, .sums = keeps_z ? args->z : args->y,
                            .stride = keeps_z ? tn_linear_columns(args) : args->outputs};
    cpu_product product = {
        .c = sums.sums,
        .stride = sums.stride,
        .left = {args->x, CPU_BY_LINE, args->inputs},
        .right = {args->weight.data, CPU_BY_LINE, args->inputs, args->weight.dtype},
        .rows = args->rows,
        .columns = args->outputs,
        .depth = args->inputs,
    };
    if (args->activation == TN_SWIGLU) {
        /* All the gates first, so that each tile of values can be finished at once. */
        TN_TRY(cpu_multiply_shared(cpu, &product, NULL, NULL));
        if (keeps_z)
            sums.values = sums.sums + args->outputs;
        else
            TN_TRY(cpu_reserve(cpu, CPU_INTERMEDIATE, args->rows * args->outputs, &sums.values));
        product.c = sums.values;
        product.right = cpu_factor_from(cpu, product.right, args->outputs, 0);
    }
    bool is_bare = args->activation == TN_IDENTITY && !args->bias && !args->residual &&
                   args->dropout.rate == 0;
    return cpu_multiply_shared(cpu, &product, is_bare ? NULL : finish_tile, &sums);
}

typedef struct backward {
    const tn_linear_args *args;
    const float *dy;
    float *dz;         /* NULL if it is dy */
    float *bias_parts; /* [ranges, columns], or NULL */
    size_t step;
} backward;

static void backward_rows(cpu_worker *worker, const void *state, size_t first, size_t end)
{
    const backward *job = state;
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
}

/* Takes dy back through dropout and the activation, and sums the result's rows into dbias. */
static tn_status find_dz(cpu_device *cpu, const tn_linear_args *args,
                         const tn_linear_gradients *gradients, const float **dz)
{
    size_t columns = tn_linear_columns(args);
    backward job = {args, gradients->y, .step = cpu_row_step(args->rows, columns)};
    size_t ranges = tn_divide_up(args->rows, job.step);
    if (args->activation != TN_IDENTITY)
        job.dz = args->z;
    else if (args->dropout.rate != 0)
        TN_TRY(cpu_reserve(cpu, CPU_INTERMEDIATE, args->rows * columns, &job.dz));
    if (gradients->bias.data)
        TN_TRY(cpu_reserve(cpu, CPU_PARTIAL_SUMS, ranges * columns, &job.bias_parts));
    if (job.dz || job.bias_parts)
        cpu_run_ranges(cpu, backward_rows, &job, args->rows, job.step);
    cpu_sum_parts(cpu, gradients->bias, (cpu_parts){job.bias_parts, ranges, columns, columns});
    *dz = job.dz ? job.dz : job.dy;
    return TN_OK;
}

/* Since z[r][o] = sum_i x[r][i] weight[o][i] + bias[o]:
 *
 *     dx = dz weight,    dweight = dz^T x,    dbias = the sum of the rows of dz */
tn_status cpu_linear_backward(tn_device *device, const tn_linear_args *args,
                              const tn_linear_gradients *gradients)
{
    cpu_device *cpu = cpu_of(device);
    size_t columns = tn_linear_columns(args);
    const float *dz;
    TN_TRY(find_dz(cpu, args, gradients, &dz));
    cpu_product dx = {
        .c = gradients->x.data,
        .stride = args->inputs,
        .accumulate = gradients->x.accumulate,
        .left = {dz, CPU_BY_LINE, columns},
        .right = {args->weight.data, CPU_BY_DEPTH, args->inputs, args->weight.dtype},
        .rows = args->rows,
        .columns = args->inputs,
        .depth = columns,
    };
    cpu_product dweight = {
        .c = gradients->weight.data,
        .stride = args->inputs,
        .accumulate = gradients->weight.accumulate,
        .left = {dz, CPU_BY_DEPTH, columns},
        .right = {args->x, CPU_BY_DEPTH, args->inputs},
        .rows = columns,
        .columns = args->inputs,
        .depth = args->rows,
    };
    TN_TRY(cpu_multiply_shared(cpu, &dweight, NULL, NULL));
    return cpu_multiply_shared(cpu, &dx, NULL, NULL);
}
