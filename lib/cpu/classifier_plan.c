/* Splitting the classifier's work, and reserving its memory. */
#include "cpu/classifier_plan.h"

#include "cpu/gemm.h"

enum {
    MIN_BLOCK_ROWS = 64,
    MAX_SPANS = 2 * CPU_TASKS,
};

/* All but the height of a block. */
static cpu_classifier_plan plan_tasks(const cpu_device *cpu, size_t rows, size_t vocabulary)
{
    cpu_classifier_plan plan = {.tiles = tn_divide_up(vocabulary, CPU_MAX_TILE_TOKENS)};
    plan.tile_tokens = tn_round_up(tn_divide_up(vocabulary, plan.tiles), CPU_PANEL_GRAIN);
    plan.stride = cpu_spread_stride(plan.tile_tokens);
    plan.cells = cpu_spread_stride(plan.tile_tokens / cpu->gemm_kernels->cell_depth);
    plan.spans = tn_min(plan.tiles, MAX_SPANS);
    plan.blocks = tn_min(tn_divide_up(CPU_TASKS, plan.spans), tn_divide_up(rows, MIN_BLOCK_ROWS));
    return plan;
}

static void set_block_rows(cpu_classifier_plan *plan, size_t rows)
{
    plan->block_rows = tn_min(tn_round_up(rows, 8), CPU_MAX_BLOCK_ROWS);
    plan->chunk_rows = plan->blocks * plan->block_rows;
}

/* The sizes of a plan's arrays, in floats. */
typedef struct array_sizes {
    size_t exponentials, factors, tile_summaries, row_summaries;
    size_t dx_partials, dweight_partials;
} array_sizes;

static array_sizes sizes_of(const cpu_classifier_plan *plan, size_t width, size_t vocabulary,
                            bool has_gradients)
{
    size_t rows = plan->chunk_rows;
    array_sizes floats = {.tile_summaries =
                              plan->tiles * rows * sizeof(cpu_tile_summary) / sizeof(float),
                          .row_summaries = rows * sizeof(cpu_row_summary) / sizeof(float)};
    if (has_gradients) {
        floats.exponentials = plan->tiles * rows * plan->cells;
        floats.factors = rows;
        floats.dx_partials = (plan->spans - 1) * rows * width;
        floats.dweight_partials = (plan->blocks - 1) * vocabulary * (width + 1);
    }
    return floats;
}

static size_t intermediate_floats(array_sizes floats)
{
    return floats.exponentials + floats.factors + floats.tile_summaries + floats.row_summaries;
}

tn_status cpu_plan_classifier(cpu_device *cpu, const tn_classifier_args *args, bool has_gradients,
                              cpu_classifier_plan *plan)
{
    /* Every chunk packs the weights and adds to their gradient, so there are as few as can be. */
    *plan = plan_tasks(cpu, args->rows, args->vocabulary);
    size_t blocks = tn_round_up(tn_divide_up(args->rows, CPU_MAX_BLOCK_ROWS), plan->blocks);
    set_block_rows(plan, tn_divide_up(args->rows, blocks));

    array_sizes floats = sizes_of(plan, args->width, args->vocabulary, has_gradients);
    float *memory;
    TN_TRY(cpu_reserve(cpu, CPU_INTERMEDIATE, intermediate_floats(floats), &memory));
    float *summaries = memory + floats.exponentials + floats.factors;
    plan->tile_summaries = (cpu_tile_summary *)summaries;
    plan->row_summaries = (cpu_row_summary *)(summaries + floats.tile_summaries);
    if (!has_gradients)
        return TN_OK;
    plan->exponentials = memory;
    plan->factors = memory + floats.exponentials;
    TN_TRY(cpu_reserve(cpu, CPU_PARTIAL_SUMS, floats.dx_partials + floats.dweight_partials + 1,
                       &plan->dx_partials));
    plan->dweight_partials = plan->dx_partials + floats.dx_partials;
    return TN_OK;
}

void cpu_classifier_needs(const cpu_device *cpu, const tn_workload *workload,
                          size_t floats[CPU_BUFFER_COUNT])
{
    size_t width = tn_max(workload->width, 1), vocabulary = tn_max(workload->vocabulary, 1);
    size_t rows = tn_max(workload->rows, 1);
    cpu_classifier_plan plan = plan_tasks(cpu, rows, vocabulary);
    /* Fewer rows in all may mean more in a block. */
    set_block_rows(&plan, rows);
    array_sizes most = sizes_of(&plan, width, vocabulary, true);
    floats[CPU_INTERMEDIATE] = tn_max(floats[CPU_INTERMEDIATE], intermediate_floats(most));
    floats[CPU_PARTIAL_SUMS] =
        tn_max(floats[CPU_PARTIAL_SUMS], most.dx_partials + most.dweight_partials);
}
