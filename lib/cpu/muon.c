/* Muon: momentum, orthogonalized by Newton-Schulz iteration. One thread takes a matrix through all
 * its steps, so nothing waits and a small one stays in cache. Two of a step's three GEMMs have
 * symmetric results, so only half of each is computed. */
#include "cpu/gemm.h"
#include "cpu/operations.h"

#include <math.h>

/* One matrix on its way to being orthogonal. A tall one is not transposed: x^T x stands for x x^T,
 * and x z for z x. */
typedef struct iteration {
    cpu_worker *worker;
    size_t rows, columns;
    size_t side, length;  /* the shorter of those, and the longer */
    float *x, *next;      /* [rows, columns] */
    float *gram, *square; /* [side, side] lower halves */
    float *cells;         /* room for x, packed */
} iteration;

static size_t padded(size_t count)
{
    return tn_round_up(count, CPU_PANEL_GRAIN);
}

static size_t workspace_floats(tn_muon_matrix matrix)
{
    size_t side = padded(tn_min(matrix.rows, matrix.columns));
    return 3 * padded(matrix.rows) * padded(matrix.columns) + 2 * side * side;
}

static iteration lay_out(cpu_worker *worker, tn_muon_matrix matrix, float *workspace)
{
    iteration it = {worker, matrix.rows, matrix.columns, tn_min(matrix.rows, matrix.columns),
                    tn_max(matrix.rows, matrix.columns)};
    size_t oblong = padded(it.side) * padded(it.length);
    it.x = workspace;
    it.next = it.x + oblong;
    it.cells = it.next + oblong;
    it.gram = it.cells + oblong;
    it.square = it.gram + padded(it.side) * padded(it.side);
    return it;
}

/* to = keep * kept + add * added; `to` may be `kept` */
static void blend(const cpu_kernels *kernels, float *to, float keep, const float *kept, float add,
                  const float *added, size_t count)
{
    kernels->scale(to, kept, keep, 0, count);
    kernels->add_dropped(to, added, add, &(cpu_mask){.scale = 1}, count);
}

/* SYRK: the lower half of f f^T, up to the ends of the squares of CPU_PANEL_GRAIN on the
 * diagonal. */
static void syrk(const iteration *it, float *to, cpu_view f, size_t depth)
{
    size_t band = padded(tn_divide_up(it->side, 8));
    for (size_t row = 0; row < it->side; row += band) {
        size_t end = tn_min(row + band, it->side);
        cpu_gemm(it->worker, &(cpu_gemm_args){.c = to + row * it->side,
                                              .stride = it->side,
                                              .a = cpu_view_from(it->worker->device, f, row, 0),
                                              .b = f,
                                              .m = end - row,
                                              .n = end,
                                              .k = depth});
    }
}

/* Packs the whole of a symmetric matrix from its lower half: a line runs along its row as far as
 * the diagonal, and then down its column. */
static cpu_view pack_symmetric(const iteration *it, const float *half)
{
    const cpu_device *device = it->worker->device;
    size_t side = it->side;
    cpu_view packed = {it->cells, CPU_PANELS, tn_divide_up(side, device->gemm_kernels->cell_depth)};
    for (size_t line = 0; line < side; line += CPU_PANEL_GRAIN) {
        size_t lines = tn_min(CPU_PANEL_GRAIN, side - line);
        const float *row = half + line * side;
        cpu_pack_into(device, &(cpu_operand){{row, CPU_K_MAJOR, side}, lines, line},
                      cpu_view_from(device, packed, line, 0));
        cpu_pack_into(device, &(cpu_operand){{row + line, CPU_MN_MAJOR, side}, lines, side - line},
                      cpu_view_from(device, packed, line, line));
    }
    return packed;
}

/* x = z x, where z = a I + b gram + c gram^2 and gram = x x^T */
static void newton_schulz_step(iteration *it)
{
    size_t side = it->side;
    bool is_tall = it->rows > it->columns;
    cpu_operand lines = {
        {it->x, is_tall ? CPU_MN_MAJOR : CPU_K_MAJOR, it->columns}, side, it->length};
    syrk(it, it->gram, cpu_pack(it->worker->device, &lines, it->cells), it->length);
    syrk(it, it->square, pack_symmetric(it, it->gram), side);
    for (size_t row = 0; row < side; row++) {
        float *z = it->square + row * side;
        blend(it->worker->kernels, z, TN_MUON_C, z, TN_MUON_B, it->gram + row * side,
              tn_min(padded(row + 1), side));
        z[row] += TN_MUON_A;
    }

    cpu_view z = pack_symmetric(it, it->square);
    cpu_view x = {it->x, is_tall ? CPU_K_MAJOR : CPU_MN_MAJOR, it->columns};
    cpu_gemm_args gemm = {.c = it->next,
                          .stride = it->columns,
                          .a = is_tall ? x : z,
                          .b = is_tall ? z : x,
                          .m = it->rows,
                          .n = it->columns,
                          .k = side};
    cpu_gemm(it->worker, &gemm);
    it->next = it->x;
    it->x = gemm.c;
}

/* Advances the momentum, and starts x. */
static void nesterov_momentum(const iteration *it, const tn_muon_args *args, tn_muon_matrix matrix)
{
    const cpu_kernels *kernels = it->worker->kernels;
    size_t count = it->rows * it->columns;
    float fresh = (1 - args->beta) * cpu_clipping(args->clip, args->squared_norm);
    double squares = 0;
    for (size_t i = 0; i < count; i += CPU_TASK_FLOATS) {
        size_t n = tn_min(CPU_TASK_FLOATS, count - i);
        const float *gradient = args->gradient + matrix.offset + i;
        float *momentum = args->momentum + matrix.momentum_offset + i;
        blend(kernels, momentum, args->beta, momentum, fresh, gradient, n);
        blend(kernels, it->x + i, args->beta, momentum, fresh, gradient, n);
        squares += kernels->sum_squares(it->x + i, n);
    }
    kernels->scale(it->x, it->x, (float)(1 / fmax(sqrt(squares), TN_MUON_EPSILON)), 0, count);
}

static void update_weights(const iteration *it, const tn_muon_args *args, tn_muon_matrix matrix)
{
    size_t count = it->rows * it->columns;
    float *weights = args->weights + matrix.offset;
    for (size_t i = 0; i < count; i += CPU_TASK_FLOATS)
        blend(it->worker->kernels, weights + i, 1 - args->rate * args->decay, weights + i,
              -tn_muon_rate(args, matrix), it->x + i, tn_min(CPU_TASK_FLOATS, count - i));
    for (size_t i = 0; args->rounded && i < count; i++)
        args->rounded[matrix.offset + i] = tn_float_to_bf16(weights[i]);
}

/* Each task has a workspace for one matrix, and takes the next until none is left. */
typedef struct muon_job {
    const tn_muon_args *args;
    atomic_size_t *next;
    float *workspaces; /* [tasks, workspace] */
    size_t tasks, workspace;
} muon_job;

static void take_matrices(cpu_worker *worker, const void *state, size_t index)
{
    const muon_job *job = state;
    for (size_t i; (i = atomic_fetch_add(job->next, 1)) < job->args->count;) {
        tn_muon_matrix matrix = job->args->matrices[i];
        iteration it = lay_out(worker, matrix, job->workspaces + index * job->workspace);
        nesterov_momentum(&it, job->args, matrix);
        for (int step = 0; step < TN_MUON_STEPS; step++)
            newton_schulz_step(&it);
        update_weights(&it, job->args, matrix);
    }
}

static muon_job plan_job(const cpu_device *device, const tn_muon_args *args)
{
    muon_job job = {args, .tasks = tn_min((size_t)device->threads, args->count)};
    for (size_t i = 0; i < args->count; i++)
        job.workspace = tn_max(job.workspace, workspace_floats(args->matrices[i]));
    return job;
}

size_t cpu_muon_bytes(tn_device *device, const tn_muon_args *args)
{
    muon_job job = plan_job(cpu_of(device), args);
    return tn_size_product(job.tasks * sizeof(float), job.workspace);
}

tn_status cpu_muon(tn_device *device, const tn_muon_args *args)
{
    atomic_size_t next = 0;
    muon_job job = plan_job(cpu_of(device), args);
    job.next = &next;
    TN_TRY(
        cpu_reserve(cpu_of(device), CPU_INTERMEDIATE, job.tasks * job.workspace, &job.workspaces));
    cpu_run(cpu_of(device), take_matrices, &job, job.tasks);
    return TN_OK;
}
