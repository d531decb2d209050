/* The linear layer's three GEMMs, for training and prefill. The epilogue is in vector/linear.h. */
#include "cpu/gemm.h"
#include "cpu/gemv.h"
#include "cpu/int8.h"
#include "cpu/lora.h"
#include "cpu/operations.h"

typedef struct forward {
    cpu_linear_sums sums;
    float *c;                     /* the gates' sums or the values', whichever are being computed */
    size_t first;                 /* the column of z at which they begin */
    size_t column;                /* of y, where the running GEMM begins */
    cpu_view int8_x, int8_weight; /* without data, unless the layer runs in int8 */
    cpu_view lora_a[TN_ROW_BLOCKS];
} forward;

static void adapt_tile(cpu_worker *worker, const void *state, cpu_tile tile)
{
    const forward *job = state;
    float *sums = job->c + tile.row * job->sums.stride + job->column + tile.column;
    tile.column += job->first + job->column;
    cpu_lora_up(worker, job->sums.args, tile, sums, job->sums.stride);
}

static void epilogue_tile(cpu_worker *worker, const void *state, cpu_tile tile)
{
    const forward *job = state;
    adapt_tile(worker, job, tile);
    tile.column += job->column;
    worker->kernels->linear_epilogue(&job->sums, tile);
}

/* In int8 a tile of values is followed at once by its gates. */
static void gate_tile(cpu_worker *worker, const void *state, cpu_tile tile)
{
    const forward *job = state;
    cpu_gemm_args gates = {
        .c = job->sums.sums + tile.row * job->sums.stride + tile.column,
        .stride = job->sums.stride,
        .a = cpu_view_from(worker->device, job->int8_x, tile.row, 0),
        .b = cpu_view_from(worker->device, job->int8_weight, tile.column, 0),
        .m = tile.rows,
        .n = tile.columns,
        .k = job->sums.args->inputs,
    };
    cpu_gemm(worker, &gates);
    cpu_lora_up(worker, job->sums.args, tile, gates.c, gates.stride);
    epilogue_tile(worker, job, tile);
}

static void prefetch_outputs(cpu_worker *worker, const void *state, cpu_tile tile)
{
    const forward *job = state;
    const tn_linear_args *args = job->sums.args;
    tile.column += job->column;
    if (args->gated && job->int8_weight.data) {
        cpu_operand gates = {cpu_view_from(worker->device, job->int8_weight, tile.column, 0),
                             tile.columns, args->inputs};
        cpu_prefetch_later(&worker->prefetcher, cpu_region_of(worker->device, &gates));
    } else if (args->gated) {
        cpu_prefetch_later(&worker->prefetcher,
                           cpu_tile_region(job->sums.sums, job->sums.stride, tile, false));
    }
    cpu_prefetch_later(&worker->prefetcher,
                       cpu_tile_region(args->residual, args->outputs, tile, false));
    if (job->sums.sums != args->y)
        cpu_prefetch_later(&worker->prefetcher,
                           cpu_tile_region(args->y, args->outputs, tile, true));
}

/* Computes `outputs` columns of x weight^T, from `first` on, into c. Each row block is one GEMM,
 * but in int8 they are packed as one matrix. */
static tn_status multiply_columns(cpu_device *cpu, forward *job, float *c, size_t first,
                                  const cpu_hooks *hooks)
{
    const tn_linear_args *args = job->sums.args;
    job->c = c;
    job->first = first;
    for (job->column = 0; job->column < args->outputs;) {
        cpu_operand weight = cpu_weight_rows(args, first + job->column, first + args->outputs);
        cpu_gemm_args gemm = {
            .c = c + job->column,
            .stride = job->sums.stride,
            .a = {args->x, CPU_K_MAJOR, args->inputs},
            .b = weight.view,
            .m = args->rows,
            .n = weight.lines,
            .k = args->inputs,
        };
        if (job->int8_weight.data) {
            gemm.a = job->int8_x;
            gemm.b = cpu_view_from(cpu, job->int8_weight, first, 0);
            gemm.n = args->outputs;
        }
        TN_TRY(cpu_gemm_parallel(cpu, &gemm, hooks));
        job->column += gemm.n;
    }
    return TN_OK;
}

static void activate_rows(cpu_worker *worker, const void *state, size_t first, size_t end)
{
    tn_linear_args args = *(const tn_linear_args *)state;
    args.bias = NULL; /* z holds it */
    cpu_linear_sums sums = {&args, args.z, (float *)args.z + args.outputs,
                            tn_linear_columns(&args)};
    worker->kernels->linear_epilogue(&sums, (cpu_tile){first, end - first, 0, args.outputs});
}

/* A small batch takes as long as reading the weight, which if quantized is no larger than a packed
 * copy. A gated layer's values must begin a panel. */
static bool runs_in_int8(const cpu_device *cpu, const tn_linear_args *args)
{
    if (tn_dtype_is_quantized(args->weight[0].matrix.dtype) && args->rows <= 2 * CPU_GEMV_ROWS)
        return false;
    return cpu_int8_takes(cpu, args->rows, args->inputs, tn_linear_columns(args)) &&
           !args->float_output && (!args->gated || args->outputs % CPU_INT8_PANEL == 0);
}

static cpu_weight weight_of(const tn_linear_args *args)
{
    return (cpu_weight){args->weight, tn_linear_columns(args), args->inputs, args->packed};
}

/* Forward's prologue for some rows, in one pass over x: finds LoRA's u, and packs x in int8. */
static void read_x(cpu_worker *worker, const void *state, size_t first, size_t end)
{
    const forward *job = state;
    const tn_linear_args *args = job->sums.args;
    cpu_view x = {(const float *)args->x + first * args->inputs, CPU_K_MAJOR, args->inputs};
    if (job->int8_x.data)
        cpu_int8_pack_rows(worker->device, (cpu_operand){x, end - first, args->inputs},
                           cpu_view_from(worker->device, job->int8_x, first, 0));
    if (args->lora.count > 0)
        cpu_lora_down(worker, args, job->lora_a, first, end);
}

static tn_status prepare_operands(cpu_device *cpu, forward *job)
{
    const tn_linear_args *args = job->sums.args;
    if (runs_in_int8(cpu, args)) {
        cpu_operand x = {{0}, args->rows, args->inputs, .is_a = true};
        TN_TRY(cpu_int8_pack_weight(cpu, weight_of(args), CPU_K_MAJOR, &job->int8_weight));
        TN_TRY(cpu_int8_reserve(cpu, &x, CPU_PACKED_A, &job->int8_x));
    }
    if (args->lora.count > 0)
        TN_TRY(cpu_lora_begin_forward(cpu, args, job->lora_a));
    if (job->int8_x.data || args->lora.count > 0)
        cpu_run_ranges(cpu, read_x, job, args->rows,
                       tn_round_up(cpu_row_step(args->rows, args->inputs), 8));
    return TN_OK;
}

tn_status cpu_linear(tn_device *device, const tn_linear_args *args)
{
    cpu_device *cpu = cpu_of(device);
    if (args->has_z) {
        cpu_run_ranges(cpu, activate_rows, args, args->rows,
                       cpu_row_step(args->rows, args->outputs));
        return TN_OK;
    }
    bool keeps_z = args->z && tn_linear_needs_z(args);
    forward job = {{args, .sums = keeps_z ? args->z : args->y,
                    .stride = keeps_z ? tn_linear_columns(args) : args->outputs}};
    TN_TRY(prepare_operands(cpu, &job));
    if (cpu_is_gemv(args))
        return cpu_linear_gemv(cpu, args);
    bool has_epilogue =
        tn_linear_needs_z(args) || args->bias || args->residual || args->dropout.rate != 0;
    cpu_hooks hooks = {NULL, prefetch_outputs, has_epilogue ? epilogue_tile : adapt_tile, &job};
    if (!args->gated)
        return multiply_columns(cpu, &job, job.sums.sums, 0, &hooks);

    /* In floats all the gates come first, since a tile of them may lie in several row blocks. */
    if (job.int8_weight.data)
        hooks.finish = gate_tile;
    else
        TN_TRY(multiply_columns(cpu, &job, job.sums.sums, 0,
                                &(cpu_hooks){NULL, NULL, adapt_tile, &job}));
    if (keeps_z)
        job.sums.values = job.sums.sums + args->outputs;
    else
        TN_TRY(cpu_reserve(cpu, CPU_INTERMEDIATE, args->rows * args->outputs, &job.sums.values));
    return multiply_columns(cpu, &job, job.sums.values, args->outputs, &hooks);
}

typedef struct backward {
    const tn_linear_args *args;
    const float *dy;
    float *dz;             /* NULL if it is dy */
    float *dbias_partials; /* [ranges, columns], or NULL */
    size_t step;
    size_t operand_count;    /* 2, or 0 if no GEMM in floats reads them */
    cpu_operand operands[2]; /* dz and x, for dweight and LoRA, which sum over their rows */
    cpu_view packed[2];
    cpu_view int8_dz, int8_weight; /* for dx; without data, unless the layer runs in int8 */
    float *dx;
    cpu_lora_backward lora;
} backward;

static cpu_operand rows_of(const cpu_device *device, cpu_operand whole, size_t first, size_t end)
{
    return (cpu_operand){cpu_view_from(device, whole.view, 0, first), whole.lines, end - first};
}

/* Backward's prologue for some rows, in one pass over memory: takes dy back through dropout and the
 * activation, sums the rows of dz for dbias, packs the operands, and finds LoRA's du. */
static void prepare_rows(cpu_worker *worker, const void *state, size_t first, size_t end)
{
    const backward *job = state;
    const cpu_device *device = worker->device;
    size_t columns = tn_linear_columns(job->args);
    float *dbias = job->dbias_partials ? job->dbias_partials + first / job->step * columns : NULL;
    if (dbias)
        memset(dbias, 0, columns * sizeof *dbias);
    for (size_t row = first; row < end; row++) {
        const float *dy = job->dy + row * job->args->outputs;
        float *dz = job->dz ? job->dz + row * columns : NULL;
        if (dz)
            worker->kernels->linear_gradient(job->args, dy, dz, row);
        if (dbias)
            worker->kernels->add(dbias, dz ? dz : dy, columns);
        if (job->int8_dz.data)
            cpu_int8_pack_rows(device, (cpu_operand){{dz ? dz : dy}, 1, columns},
                               cpu_view_from(device, job->int8_dz, row, 0));
    }
    for (size_t i = 0; i < job->operand_count; i++) {
        cpu_operand rows = rows_of(device, job->operands[i], first, end);
        cpu_pack_into(device, &rows, cpu_view_from(device, job->packed[i], 0, first));
    }
    if (job->lora.du)
        cpu_lora_du(worker, &job->lora, first, end);
}

static void prepare_tile(cpu_worker *worker, const void *job, cpu_tile tile)
{
    prepare_rows(worker, job, tile.row, tile.row + tile.rows);
}

static void finish_dx_tile(cpu_worker *worker, const void *state, cpu_tile tile)
{
    const backward *job = state;
    cpu_lora_dx(worker, &job->lora, tile, job->dx);
}

static void prefetch_rows(cpu_worker *worker, const void *state, cpu_tile tile)
{
    const backward *job = state;
    const cpu_device *device = worker->device;
    tile.columns = job->args->outputs;
    if (job->dz)
        cpu_prefetch_later(&worker->prefetcher,
                           cpu_tile_region(job->dy, tile.columns, tile, false));
    for (size_t i = 0; i < job->operand_count; i++) {
        cpu_operand rows = rows_of(device, job->operands[i], tile.row, tile.row + tile.rows);
        cpu_prefetch_later(&worker->prefetcher, cpu_region_of(device, &rows));
        rows.view = cpu_view_from(device, job->packed[i], 0, tile.row);
        cpu_region cells = cpu_region_of(device, &rows);
        cells.is_written = true;
        cpu_prefetch_later(&worker->prefetcher, cells);
    }
}

static tn_status reserve_operands(cpu_device *cpu, backward *job)
{
    job->operand_count = 2;
    TN_TRY(cpu_reserve_packed(cpu, &job->operands[0], CPU_PACKED_DZ, &job->packed[0]));
    return cpu_reserve_packed(cpu, &job->operands[1], CPU_PACKED_X, &job->packed[1]);
}

static tn_status plan_int8_dx(cpu_device *cpu, backward *job)
{
    cpu_operand dz = {{0}, job->args->rows, tn_linear_columns(job->args), .is_a = true};
    TN_TRY(cpu_int8_pack_weight(cpu, weight_of(job->args), CPU_MN_MAJOR, &job->int8_weight));
    return cpu_int8_reserve(cpu, &dz, CPU_PACKED_A, &job->int8_dz);
}

/* In int8 these operands are rotated along the batch's rows, so they wait until all are known. */
static tn_status pack_int8_for_dweight(cpu_device *cpu, backward *job)
{
    job->operands[0].is_a = true;
    TN_TRY(cpu_int8_pack_shared(cpu, &job->operands[0], CPU_PACKED_DZ, &job->packed[0]));
    return cpu_int8_pack_shared(cpu, &job->operands[1], CPU_PACKED_X, &job->packed[1]);
}

/* The term of dx that comes through the row block which begins at row `first`. */
static cpu_gemm_args dx_term(const backward *job, tn_gradient dx, size_t first)
{
    const tn_linear_args *args = job->args;
    size_t columns = tn_linear_columns(args);
    if (job->int8_weight.data)
        return (cpu_gemm_args){dx.data,          args->inputs, dx.accumulate, job->int8_dz,
                               job->int8_weight, args->rows,   args->inputs,  columns};
    cpu_operand weight = cpu_weight_rows(args, first, columns);
    return (cpu_gemm_args){
        .c = dx.data,
        .stride = args->inputs,
        .accumulate = dx.accumulate || first > 0,
        .a = {(job->dz ? job->dz : job->dy) + first, CPU_K_MAJOR, columns},
        .b = {weight.view.data, CPU_MN_MAJOR, args->inputs, weight.view.dtype},
        .m = args->rows,
        .n = args->inputs,
        .k = weight.lines,
    };
}

/* Prepares all rows, and computes dx and dbias if they are wanted. */
static tn_status dx_and_dbias(cpu_device *cpu, backward *job, tn_gradient dx, tn_gradient dbias)
{
    size_t rows = job->args->rows, columns = tn_linear_columns(job->args);
    cpu_gemm_args term = dx_term(job, dx, 0);
    /* If the first term is tiled by rows alone, each of its tiles prepares its own. */
    size_t tile_rows = dx.data ? cpu_tile_rows(cpu, &term) : 0;
    job->step = tile_rows ? tile_rows : tn_round_up(cpu_row_step(rows, columns), 8);
    size_t ranges = tn_divide_up(rows, job->step);
    if (dbias.data)
        TN_TRY(cpu_reserve(cpu, CPU_PARTIAL_SUMS, ranges * columns, &job->dbias_partials));
    if (!tile_rows &&
        (job->dz || job->dbias_partials || job->operand_count || job->lora.du || job->int8_dz.data))
        cpu_run_ranges(cpu, prepare_rows, job, rows, job->step);
    job->dx = dx.data;
    cpu_hooks hooks = {tile_rows ? prepare_tile : NULL, tile_rows ? prefetch_rows : NULL,
                       finish_dx_tile, job};
    for (size_t first = 0; dx.data && first < columns; first += term.k) {
        term = dx_term(job, dx, first);
        TN_TRY(cpu_gemm_parallel(cpu, &term, first == 0 ? &hooks : NULL));
    }
    cpu_reduce(cpu, dbias, (cpu_partial_sums){job->dbias_partials, ranges, columns, columns});
    return TN_OK;
}

/* Since z[r][o] = sum_i x[r][i] weight[o][i] + bias[o]:
 *
 *     dx = dz weight,    dweight = dz^T x,    dbias = the sum of the rows of dz */
tn_status cpu_linear_backward(tn_device *device, const tn_linear_args *args,
                              const tn_linear_gradients *gradients)
{
    if (!tn_linear_wants_any(gradients))
        return TN_OK;
    cpu_device *cpu = cpu_of(device);
    size_t columns = tn_linear_columns(args);
    backward job = {args, gradients->y};
    if (tn_linear_needs_z(args))
        job.dz = args->z;
    else if (args->dropout.rate != 0)
        TN_TRY(cpu_reserve(cpu, CPU_INTERMEDIATE, args->rows * columns, &job.dz));
    const float *dz = job.dz ? job.dz : job.dy;
    job.operands[0] = (cpu_operand){{dz, CPU_MN_MAJOR, columns}, columns, args->rows};
    job.operands[1] =
        (cpu_operand){{args->x, CPU_MN_MAJOR, args->inputs}, args->inputs, args->rows};
    bool in_int8 = runs_in_int8(cpu, args);
    if ((gradients->weight.data && !in_int8) || args->lora.count > 0)
        TN_TRY(reserve_operands(cpu, &job));
    if (gradients->x.data && in_int8)
        TN_TRY(plan_int8_dx(cpu, &job));
    job.lora = (cpu_lora_backward){args, dz};
    if (args->lora.count > 0)
        TN_TRY(cpu_lora_begin_backward(cpu, &job.lora));
    TN_TRY(dx_and_dbias(cpu, &job, gradients->x, gradients->bias));
    TN_TRY(cpu_lora_gradients(cpu, &job.lora, job.packed[0], job.packed[1], gradients));
    if (gradients->weight.data && in_int8)
        TN_TRY(pack_int8_for_dweight(cpu, &job));
    cpu_gemm_args dweight = {
        .c = gradients->weight.data,
        .stride = args->inputs,
        .accumulate = gradients->weight.accumulate,
        .a = job.packed[0],
        .b = job.packed[1],
        .m = columns,
        .n = args->inputs,
        .k = args->rows,
    };
    return dweight.c ? cpu_gemm_parallel(cpu, &dweight, NULL) : TN_OK;
}
