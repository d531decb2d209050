/* Muon: momentum, orthogonalized by Newton-Schulz iteration. Two of a step's three GEMMs have
 * symmetric results, so only half of each is computed.
 *
 * While there is a matrix of one shape for every thread, each takes its own through all the phases,
 * so nothing waits and a small one stays in cache. Those left over go through the phases together,
 * each phase split among all threads. No sum's order depends on how a phase is split. */
#include "base/memory.h"
#include "cpu/gemm.h"
#include "cpu/operations.h"

#include <math.h>

/* One matrix on its way to being orthogonal. A tall one is not transposed: x^T x stands for x x^T,
 * and x z for z x. */
typedef struct iteration {
    cpu_worker *worker;
    const tn_muon_args *args;
    tn_muon_matrix matrix;
    size_t side, length;  /* the shorter of its sides, and the longer */
    float *x, *next;      /* [rows, columns] */
    float *gram, *square; /* [side, side] lower halves */
    float *cells;         /* room for x, packed */
    double *squares;      /* the sum of the squares of each CPU_TASK_FLOATS of the first x */
} iteration;

static size_t padded(size_t count)
{
    return tn_round_up(count, CPU_PANEL_GRAIN);
}

static size_t workspace_floats(tn_muon_matrix matrix)
{
    size_t side = padded(tn_min(matrix.rows, matrix.columns));
    size_t oblong = padded(matrix.rows) * padded(matrix.columns);
    return 3 * oblong + 2 * side * side + padded(2 * tn_divide_up(oblong, CPU_TASK_FLOATS));
}

/* to = keep * kept + add * added; `to` may be `kept` */
static void blend(const cpu_kernels *kernels, float *to, float keep, const float *kept, float add,
                  const float *added, size_t count)
{
    kernels->scale(to, kept, keep, 0, count);
    kernels->add_dropped(to, added, add, &(cpu_mask){.scale = 1}, count);
}

/* The phases follow. Each takes a range of the matrix's elements, or of its lines along one side.
 *
 * This one advances the momentum, and starts x. */
static void nesterov_momentum(const iteration *it, size_t first, size_t end)
{
    const cpu_kernels *kernels = it->worker->kernels;
    const tn_muon_args *args = it->args;
    float fresh = (1 - args->beta) * cpu_clipping(args->clip, args->squared_norm);
    for (size_t i = first; i < end; i += CPU_TASK_FLOATS) {
        size_t n = tn_min(CPU_TASK_FLOATS, end - i);
        const float *gradient = args->gradient + it->matrix.offset + i;
        float *momentum = args->momentum + it->matrix.momentum_offset + i;
        blend(kernels, momentum, args->beta, momentum, fresh, gradient, n);
        blend(kernels, it->x + i, args->beta, momentum, fresh, gradient, n);
        it->squares[i / CPU_TASK_FLOATS] = kernels->sum_squares(it->x + i, n);
    }
}

static void normalize(const iteration *it, size_t first, size_t end)
{
    double squares = 0;
    for (size_t i = 0; i < tn_divide_up(it->side * it->length, CPU_TASK_FLOATS); i++)
        squares += it->squares[i];
    float factor = (float)(1 / fmax(sqrt(squares), TN_MUON_EPSILON));
    it->worker->kernels->scale(it->x + first, it->x + first, factor, 0, end - first);
}

/* What `cells` holds, from this line on: `side` lines of this depth. */
static cpu_view packed(const iteration *it, size_t depth, size_t line)
{
    const cpu_device *device = it->worker->device;
    cpu_view whole = {it->cells, CPU_PANELS, tn_divide_up(depth, device->gemm_kernels->cell_depth)};
    return cpu_view_from(device, whole, line, 0);
}

static bool is_tall(const iteration *it)
{
    return it->matrix.rows > it->matrix.columns;
}

static void pack_x(const iteration *it, size_t first, size_t end)
{
    const cpu_device *device = it->worker->device;
    cpu_view x = {it->x, is_tall(it) ? CPU_MN_MAJOR : CPU_K_MAJOR, it->matrix.columns};
    cpu_operand lines = {cpu_view_from(device, x, first, 0), end - first, it->length};
    cpu_pack_into(device, &lines, packed(it, it->length, first));
}

/* SYRK: rows of the lower half of f f^T, where f is what has been packed, up to the ends of the
 * squares of CPU_PANEL_GRAIN on the diagonal. */
static void syrk(const iteration *it, float *to, size_t depth, size_t first, size_t end)
{
    size_t band = padded(tn_divide_up(it->side, 8));
    for (size_t row = first; row < end; row += band) {
        size_t rows = tn_min(band, end - row);
        cpu_gemm(it->worker, &(cpu_gemm_args){.c = to + row * it->side,
                                              .stride = it->side,
                                              .a = packed(it, depth, row),
                                              .b = packed(it, depth, 0),
                                              .m = rows,
                                              .n = row + rows,
                                              .k = depth});
    }
}

/* gram = x x^T */
static void find_gram(const iteration *it, size_t first, size_t end)
{
    syrk(it, it->gram, it->length, first, end);
}

/* Packs lines of a symmetric matrix from its lower half: a line runs along its row as far as the
 * diagonal, and then down its column. */
static void pack_symmetric(const iteration *it, const float *half, size_t first, size_t end)
{
    const cpu_device *device = it->worker->device;
    size_t side = it->side;
    for (size_t line = first; line < end; line += CPU_PANEL_GRAIN) {
        size_t lines = tn_min(CPU_PANEL_GRAIN, side - line);
        const float *row = half + line * side;
        cpu_view to = packed(it, side, line);
        cpu_pack_into(device, &(cpu_operand){{row, CPU_K_MAJOR, side}, lines, line}, to);
        cpu_pack_into(device, &(cpu_operand){{row + line, CPU_MN_MAJOR, side}, lines, side - line},
                      cpu_view_from(device, to, 0, line));
    }
}

static void pack_gram(const iteration *it, size_t first, size_t end)
{
    pack_symmetric(it, it->gram, first, end);
}

/* z = a I + b gram + c gram^2, left in `square` */
static void find_z(const iteration *it, size_t first, size_t end)
{
    size_t side = it->side;
    syrk(it, it->square, side, first, end);
    for (size_t row = first; row < end; row++) {
        float *z = it->square + row * side;
        blend(it->worker->kernels, z, TN_MUON_C, z, TN_MUON_B, it->gram + row * side,
              tn_min(padded(row + 1), side));
        z[row] += TN_MUON_A;
    }
}

static void pack_z(const iteration *it, size_t first, size_t end)
{
    pack_symmetric(it, it->square, first, end);
}

/* next = z x */
static void find_next(const iteration *it, size_t first, size_t end)
{
    size_t stride = it->matrix.columns, side = it->side, count = end - first;
    bool tall = is_tall(it);
    size_t start = tall ? first * stride : first;
    cpu_view z = packed(it, side, 0);
    cpu_view x = {it->x + start, tall ? CPU_K_MAJOR : CPU_MN_MAJOR, stride};
    cpu_gemm(it->worker, &(cpu_gemm_args){.c = it->next + start,
                                          .stride = stride,
                                          .a = tall ? x : z,
                                          .b = tall ? z : x,
                                          .m = tall ? count : side,
                                          .n = tall ? side : count,
                                          .k = side});
}

static void update_weights(const iteration *it, size_t first, size_t end)
{
    const tn_muon_args *args = it->args;
    float rate = args->step->rate, *weights = args->weights + it->matrix.offset;
    for (size_t i = first; i < end; i += CPU_TASK_FLOATS)
        blend(it->worker->kernels, weights + i, 1 - rate * args->decay, weights + i,
              -rate * tn_muon_gain(it->matrix), it->x + i, tn_min(CPU_TASK_FLOATS, end - i));
    for (size_t i = first; args->rounded && i < end; i++)
        args->rounded[it->matrix.offset + i] = tn_float_to_bf16(weights[i]);
}

/* Matrices of one shape that go through the phases together, each with its own workspace. */
typedef struct group {
    const tn_muon_args *args;
    const tn_muon_matrix *matrices;
    size_t count;
    float *workspaces;
    cpu_device *device; /* on all its threads; or if NULL, */
    cpu_worker *worker; /* on this one */
    int step;           /* Newton-Schulz steps done */
} group;

static iteration iteration_of(const group *g, size_t index, cpu_worker *worker)
{
    tn_muon_matrix matrix = g->matrices[index];
    iteration it = {worker, g->args, matrix, tn_min(matrix.rows, matrix.columns),
                    tn_max(matrix.rows, matrix.columns)};
    size_t oblong = padded(it.side) * padded(it.length), square = padded(it.side) * padded(it.side);
    float *workspace = g->workspaces + index * workspace_floats(matrix);
    it.x = workspace + (g->step % 2 ? oblong : 0);
    it.next = workspace + (g->step % 2 ? 0 : oblong);
    it.cells = workspace + 2 * oblong;
    it.gram = it.cells + oblong;
    it.square = it.gram + square;
    it.squares = (double *)(it.square + square);
    return it;
}

typedef void phase(const iteration *it, size_t first, size_t end);

typedef struct split_phase {
    const group *group;
    phase *run;
    size_t length, piece;
} split_phase;

/* The last rows of a triangle are the longest, so they go first. */
static void run_piece(cpu_worker *worker, const void *state, size_t index)
{
    const split_phase *job = state;
    size_t count = job->group->count, pieces = tn_divide_up(job->length, job->piece);
    size_t first = (pieces - 1 - index / count) * job->piece;
    iteration it = iteration_of(job->group, index % count, worker);
    job->run(&it, first, tn_min(first + job->piece, job->length));
}

static void run_phase(const group *g, phase *run, size_t length, size_t grain)
{
    if (!g->device) {
        run_piece(g->worker, &(split_phase){g, run, length, length}, 0);
        return;
    }
    size_t pieces = tn_divide_up(4 * (size_t)g->device->threads, g->count);
    split_phase job = {g, run, length, tn_round_up(tn_divide_up(length, pieces), grain)};
    cpu_run(g->device, run_piece, &job, g->count * tn_divide_up(length, job.piece));
}

static void update_group(group g)
{
    size_t rows = g.matrices->rows, columns = g.matrices->columns;
    run_phase(&g, nesterov_momentum, rows * columns, CPU_TASK_FLOATS);
    run_phase(&g, normalize, rows * columns, CPU_TASK_FLOATS);
    for (; g.step < TN_MUON_STEPS; g.step++) {
        static phase *const to_z[] = {pack_x, find_gram, pack_gram, find_z, pack_z};
        for (size_t i = 0; i < TN_COUNT(to_z); i++)
            run_phase(&g, to_z[i], tn_min(rows, columns), CPU_PANEL_GRAIN);
        run_phase(&g, find_next, tn_max(rows, columns), CPU_PANEL_GRAIN);
    }
    run_phase(&g, update_weights, rows * columns, CPU_TASK_FLOATS);
}

/* Each task has a workspace, and takes the batch's next matrix until none is left. */
typedef struct queue {
    group batch;
    atomic_size_t *next;
} queue;

static void take_matrices(cpu_worker *worker, const void *state, size_t index)
{
    const queue *job = state;
    const group *batch = &job->batch;
    float *workspace = batch->workspaces + index * workspace_floats(*batch->matrices);
    for (size_t i; (i = atomic_fetch_add(job->next, 1)) < batch->count;)
        update_group((group){batch->args, batch->matrices + i, 1, workspace, .worker = worker});
}

size_t cpu_muon_bytes(tn_device *device, const tn_muon_args *args)
{
    size_t most = 0;
    for (size_t first = 0, count; first < args->count; first += count) {
        count = tn_muon_batch(args, first);
        size_t at_once = tn_min(count, (size_t)cpu_of(device)->threads);
        most = tn_max(most, tn_size_product(at_once, workspace_floats(args->matrices[first])));
    }
    return tn_size_product(most, sizeof(float));
}

tn_status cpu_muon(tn_device *base, const tn_muon_args *args)
{
    cpu_device *device = cpu_of(base);
    size_t threads = (size_t)device->threads;
    float *workspaces;
    TN_TRY(cpu_reserve(device, CPU_INTERMEDIATE, cpu_muon_bytes(base, args) / sizeof(float),
                       &workspaces));
    for (size_t first = 0, count; first < args->count; first += count) {
        count = tn_muon_batch(args, first);
        const tn_muon_matrix *batch = args->matrices + first;
        size_t whole = count / threads * threads;
        atomic_size_t next = 0;
        if (whole > 0)
            cpu_run(device, take_matrices, &(queue){{args, batch, whole, workspaces}, &next},
                    threads);
        if (whole < count)
            update_group((group){args, batch + whole, count - whole, workspaces, device});
    }
    return TN_OK;
}
