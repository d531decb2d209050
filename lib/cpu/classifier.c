/* The output layer fused with its cross-entropy loss. Each chunk of rows (see classifier_plan.h)
 * takes three passes:
 *
 *     1. each tile's logits, and e = exp(logit - shift), with a shift that keeps e in range
 *     2. each row's sum of e, and its loss
 *     3. each tile's GEMMs with the weights and with x
 *
 * The logits' gradient is never formed. It is e times a factor for the row, but for a few tokens,
 * so the GEMMs take e as it is, and the factor goes on the far smaller x and dx. */
#include "cpu/classifier_plan.h"
#include "cpu/gemm.h"
#include "cpu/int8.h"
#include "cpu/operations.h"

#include <float.h>
#include <math.h>

enum {
    BAND_ROWS = 16, /* go through the elementwise steps together, in the first-level cache */
    /* In training a shift is the tile's maximum rounded to a multiple of this. Then the tiles of a
     * row nearly always have the same one. A row's sum may be as far from 1 as exp(32), which
     * leaves the gradients' scale a range from 1e-20 to 1e20. */
    SHIFT_STEP = 64,
};
_Static_assert((CPU_MAX_TILE_TOKENS + CPU_CACHE_LINE_FLOATS) * CPU_MAX_BLOCK_ROWS <=
                   CPU_SCRATCH_FLOATS,
               "a tile's logits");

typedef struct chunk {
    const tn_classifier_args *args;
    const tn_classifier_gradients *gradients; /* or NULL */
    cpu_classifier_plan plan;
    cpu_weight int8_weight; /* without blocks, unless the GEMMs run in int8 */
    size_t row, rows;
    cpu_view x, scaled_x; /* the chunk's rows, packed for the logits and for dweight */
    float *dx;            /* the chunk's rows of it, or NULL */
    float *scaled_rows;   /* scaled_x before it is packed, in dx if there is one; or NULL */
} chunk;

/* One tile of one block. */
typedef struct logit_tile {
    size_t block, span;
    bool begins_span;
    size_t local_row, row, rows; /* the first row in the chunk and in x */
    size_t token, tokens;
    cpu_tile_summary *summaries;
    float *exponentials; /* as cells, so in bf16 they take half the memory; or NULL */
} logit_tile;

/* Calls `visit` on each tile of a task. */
static void visit_tiles(cpu_worker *worker, const chunk *job, size_t task,
                        void (*visit)(cpu_worker *, const chunk *, const logit_tile *))
{
    const cpu_classifier_plan *plan = &job->plan;
    logit_tile at = {.block = task / plan->spans, .span = task % plan->spans, .begins_span = true};
    at.local_row = at.block * plan->block_rows;
    at.row = job->row + at.local_row;
    at.rows = tn_min(plan->block_rows, job->rows - at.local_row);
    size_t end = (at.span + 1) * plan->tiles / plan->spans;
    for (size_t tile = at.span * plan->tiles / plan->spans; tile < end; tile++) {
        at.token = tile * plan->tile_tokens;
        at.tokens = tn_min(plan->tile_tokens, job->args->vocabulary - at.token);
        at.summaries = plan->tile_summaries + tile * plan->chunk_rows + at.local_row;
        if (plan->exponentials)
            at.exponentials = plan->exponentials +
                              (at.block * plan->tiles + tile) * plan->block_rows * plan->cells;
        cpu_prefetch_clear(&worker->prefetcher);
        visit(worker, job, &at);
        at.begins_span = false;
    }
}

/* The column of a row's target; at least `tokens` if the tile lacks it. */
static size_t target_column(const chunk *job, const logit_tile *at, size_t i)
{
    return (size_t)job->args->targets[at->row + i] - at->token;
}

static size_t find(const float *values, size_t count, float wanted)
{
    for (size_t i = 0; i < count; i++)
        if (values[i] == wanted)
            return i;
    return 0;
}

/* The weights of the tile that begins at this token, as B. */
static cpu_view weight_from(const cpu_device *cpu, const chunk *job, size_t token,
                            cpu_layout layout)
{
    if (job->int8_weight.blocks)
        return cpu_int8_section(job->int8_weight, job->plan.tile_tokens, token, layout);
    tn_matrix weight = job->args->weight;
    cpu_view all = {weight.data, CPU_K_MAJOR, job->args->width, weight.dtype};
    return (cpu_view){cpu_view_from(cpu, all, token, 0).data, layout, all.stride, all.dtype};
}

static void prefetch_floats(cpu_worker *worker, const float *start, size_t count, bool is_written)
{
    cpu_prefetch_later(&worker->prefetcher,
                       cpu_tile_region(start, 0, (cpu_tile){0, 1, 0, count}, is_written));
}

static void prefetch_next_weights(cpu_worker *worker, const chunk *job, const logit_tile *at,
                                  cpu_layout layout)
{
    size_t token = at->token + at->tokens, width = job->args->width;
    size_t tokens = tn_min(job->plan.tile_tokens, job->args->vocabulary - token);
    if (tokens == 0)
        return;
    cpu_view view = weight_from(worker->device, job, token, layout);
    cpu_operand next = layout == CPU_K_MAJOR ? (cpu_operand){view, tokens, width}
                                             : (cpu_operand){view, width, tokens};
    cpu_prefetch_later(&worker->prefetcher, cpu_region_of(worker->device, &next));
}

/* Stores rows of floats as the tile's exponentials, from row `first` on. */
static void store_exponentials(const cpu_device *cpu, const chunk *job, const logit_tile *at,
                               size_t first, const float *from, size_t rows)
{
    size_t cells = job->plan.cells;
    cpu_pack_into(cpu, &(cpu_operand){{from, CPU_K_MAJOR, job->plan.stride}, rows, at->tokens},
                  (cpu_view){at->exponentials + first * cells, CPU_CELLS, cells});
}

/* Turns the band of a tile's logits that begins at row `first` into e, and summarizes it. */
static void forward_band(cpu_worker *worker, const chunk *job, const logit_tile *at, size_t first,
                         const cpu_scores *band)
{
    const tn_classifier_args *args = job->args;
    cpu_tile_summary *summaries = at->summaries + first;
    float maxima[BAND_ROWS], shifts[BAND_ROWS], sums[BAND_ROWS];
    for (size_t i = 0; i < band->rows; i++) {
        float *row = band->data + i * band->stride;
        size_t target = target_column(job, at, first + i);
        if (args->bias)
            worker->kernels->add(row, args->bias + at->token, at->tokens);
        if (args->smoothing != 0)
            summaries[i].logit_sum = worker->kernels->sum(row, at->tokens);
        if (target < at->tokens)
            job->plan.row_summaries[at->local_row + first + i].target_logit = row[target];
        maxima[i] = -FLT_MAX;
    }
    worker->kernels->raise_maxima(band, maxima);
    for (size_t i = 0; i < band->rows; i++) {
        shifts[i] = job->gradients ? SHIFT_STEP * rintf(maxima[i] / SHIFT_STEP) : maxima[i];
        if (args->best)
            summaries[i].best =
                (int32_t)(at->token + find(band->data + i * band->stride, at->tokens, maxima[i]));
    }
    worker->kernels->exponentiate(band, shifts, sums);
    for (size_t i = 0; i < band->rows; i++) {
        summaries[i].shift = shifts[i];
        summaries[i].sum = sums[i];
    }
}

static void forward_tile(cpu_worker *worker, const chunk *job, const logit_tile *at)
{
    const cpu_device *cpu = worker->device;
    bool is_in_place = at->exponentials && !cpu->is_bf16;
    cpu_gemm_args logits = {
        .c = is_in_place ? at->exponentials : worker->scratch,
        .stride = job->plan.stride,
        .a = cpu_view_from(cpu, job->x, at->local_row, 0),
        .b = weight_from(cpu, job, at->token, CPU_K_MAJOR),
        .m = at->rows,
        .n = at->tokens,
        .k = job->args->width,
    };
    size_t tile_floats = job->plan.block_rows * job->plan.cells;
    prefetch_floats(worker, is_in_place ? logits.c + tile_floats : at->exponentials, tile_floats,
                    true);
    prefetch_next_weights(worker, job, at, CPU_K_MAJOR);
    cpu_gemm(worker, &logits);
    for (size_t first = 0; first < at->rows; first += BAND_ROWS) {
        cpu_scores band = {logits.c + first * logits.stride,
                           tn_min(BAND_ROWS, at->rows - first),
                           at->tokens,
                           logits.stride,
                           .visible = CPU_MAX_TILE_TOKENS,
                           .scale = 1};
        forward_band(worker, job, at, first, &band);
        if (at->exponentials && !is_in_place)
            store_exponentials(cpu, job, at, first, band.data, band.rows);
    }
}

static void forward_task(cpu_worker *worker, const void *job, size_t task)
{
    visit_tiles(worker, job, task, forward_tile);
}

/* The factor that moves a tile's exponentials to the row's shift, the largest of its tiles'. */
static float rescaling_of(const cpu_tile_summary *tile, const cpu_row_summary *row)
{
    return tile->shift == row->shift ? 1 : expf(tile->shift - row->shift);
}

/* Since log p = logit - log_sum, where log_sum = shift + log sum exp(logit - shift):
 *
 *     loss = log_sum - (1 - smoothing) logit[target] - smoothing * mean(logit) */
static float row_loss(const chunk *job, size_t i)
{
    const tn_classifier_args *args = job->args;
    const cpu_tile_summary *tiles = job->plan.tile_summaries, *best = &tiles[i];
    size_t step = job->plan.chunk_rows, end = job->plan.tiles * step;
    for (size_t at = i; at < end; at += step)
        if (tiles[at].shift > best->shift)
            best = &tiles[at];
    if (args->best)
        args->best[job->row + i] = best->best;
    if (args->targets[job->row + i] == TN_NO_TARGET)
        return 0;

    cpu_row_summary *row = &job->plan.row_summaries[i];
    row->shift = best->shift;
    double sum = 0, logit_sum = 0, smoothing = args->smoothing;
    for (size_t at = i; at < end; at += step) {
        sum += tiles[at].sum * rescaling_of(&tiles[at], row);
        logit_sum += smoothing != 0 ? tiles[at].logit_sum : 0;
    }
    row->sum = (float)sum;
    double loss = log(sum) + row->shift - (1 - smoothing) * row->target_logit -
                  smoothing * logit_sum / (double)args->vocabulary;
    return loss < 0 ? 0 : (float)loss; /* a certain target can round to just under 0 */
}

static void compute_losses(cpu_worker *worker, const void *state, size_t first, size_t end)
{
    const chunk *job = state;
    const tn_classifier_args *args = job->args;
    for (size_t i = first; i < end; i++) {
        size_t row = job->row + i, start = row * args->width;
        args->losses[row] = row_loss(job, i);
        if (!job->gradients)
            continue;
        bool counts = args->targets[row] != TN_NO_TARGET;
        const float *weights = job->gradients->row_weights;
        float scale = *job->gradients->scale * (weights ? weights[row] : 1);
        job->plan.factors[i] = counts ? scale / job->plan.row_summaries[i].sum : 0;
        if (job->scaled_rows)
            worker->kernels->scale(job->scaled_rows + i * args->width,
                                   (const float *)args->x + start, job->plan.factors[i], 0,
                                   args->width);
    }
}

/* The exponentials as numbers whose lines are the tile's tokens. */
static cpu_view by_token(const cpu_device *cpu, const chunk *job, const logit_tile *at)
{
    size_t depth = cpu->gemm_kernels->cell_depth;
    return (cpu_view){at->exponentials, CPU_MN_MAJOR, job->plan.cells * depth,
                      depth == 2 ? TN_BF16 : TN_F32};
}

/* The target's e, to the bit as it went into the sum, which for a likely target is nearly equal. */
static float exact_target(cpu_worker *worker, const cpu_row_summary *row)
{
    float logit = row->target_logit, e;
    worker->kernels->exponentiate(&(cpu_scores){&logit, 1, 1, 1, .visible = 1, .scale = 1},
                                  &row->shift, &e);
    return e;
}

/* The derivative of log_sum is p = e / sum, so with factor = scale / sum:
 *
 *     dlogit = scale * (p - smoothing / vocabulary - (1 - smoothing) [token = target])
 *            = factor * (e - sum * (smoothing / vocabulary + (1 - smoothing) [token = target]))
 *
 * This puts the last bracket in place of e. Without smoothing, few rows of a tile need it. */
static void subtract_targets(cpu_worker *worker, const chunk *job, const logit_tile *at, size_t i)
{
    const tn_classifier_args *args = job->args;
    const cpu_row_summary *row = &job->plan.row_summaries[at->local_row + i];
    if (args->targets[at->row + i] == TN_NO_TARGET)
        return;
    float rescaling = rescaling_of(&at->summaries[i], row), *e = worker->scratch;
    size_t target = target_column(job, at, i);
    if (rescaling == 1 && target >= at->tokens && args->smoothing == 0)
        return;
    float offset = -row->sum * args->smoothing / (float)args->vocabulary;
    cpu_view kept = cpu_view_from(worker->device, by_token(worker->device, job, at), 0, i);
    worker->kernels->widen_scaled(e, (tn_matrix){kept.data, kept.dtype}, rescaling, offset,
                                  at->tokens);
    if (target < at->tokens)
        e[target] = exact_target(worker, row) - row->sum * (1 - args->smoothing) + offset;
    store_exponentials(worker->device, job, at, i, e, 1);
}

/* Where the tile adds to a gradient that has `width` floats per token. */
static tn_gradient tile_gradient(const chunk *job, const logit_tile *at, tn_gradient whole,
                                 size_t width, size_t offset)
{
    if (!whole.data)
        return whole;
    size_t partial_floats = job->args->vocabulary * (job->args->width + 1);
    if (at->block > 0)
        whole =
            (tn_gradient){job->plan.dweight_partials + (at->block - 1) * partial_floats + offset};
    return (tn_gradient){(float *)whole.data + at->token * width, whole.accumulate || job->row > 0};
}

/* Each row of a tile gets a scale of its own. With one for the whole vocabulary, the many small
 * probabilities would round to 0, and what all embeddings have in common would no longer cancel. */
static cpu_view exponentials_in_int8(cpu_worker *worker, const chunk *job, const logit_tile *at)
{
    const cpu_device *cpu = worker->device;
    size_t stride = job->plan.cells * cpu->gemm_kernels->cell_depth;
    cpu_operand band = {{worker->scratch, CPU_K_MAJOR, stride}, 0, at->tokens, .is_a = true};
    cpu_view packed = cpu_int8_packed_form(&band);
    packed.data = worker->scratch + BAND_ROWS * stride;
    for (size_t first = 0; first < at->rows; first += BAND_ROWS) {
        cpu_view kept = cpu_view_from(cpu, by_token(cpu, job, at), 0, first);
        band.lines = tn_min(BAND_ROWS, at->rows - first);
        for (size_t i = 0; i < band.lines; i++)
            worker->kernels->widen(worker->scratch + i * stride,
                                   (const float *)kept.data + i * job->plan.cells, kept.dtype,
                                   at->tokens);
        cpu_int8_pack_rows(cpu, band, cpu_view_from(cpu, packed, first, 0));
    }
    return packed;
}

static void add_to_dx(cpu_worker *worker, const chunk *job, const logit_tile *at)
{
    const cpu_classifier_plan *plan = &job->plan;
    size_t width = job->args->width;
    cpu_gemm_args dx = {
        .c = at->span == 0
                 ? job->dx + at->local_row * width
                 : plan->dx_partials + ((at->span - 1) * job->rows + at->local_row) * width,
        .stride = width,
        .accumulate = !at->begins_span,
        .a = {at->exponentials, CPU_CELLS, plan->cells},
        .b = weight_from(worker->device, job, at->token, CPU_MN_MAJOR),
        .m = at->rows,
        .n = width,
        .k = at->tokens,
    };
    if (job->int8_weight.blocks)
        dx.a = exponentials_in_int8(worker, job, at);
    cpu_gemm(worker, &dx);
}

/*     dx = factors (e weight),    dweight = e^T (factors x),    dbias = e^T factors */
static void backward_tile(cpu_worker *worker, const chunk *job, const logit_tile *at)
{
    const cpu_device *cpu = worker->device;
    const cpu_classifier_plan *plan = &job->plan;
    size_t width = job->args->width, tile_floats = plan->block_rows * plan->cells;
    tn_gradient weight = tile_gradient(job, at, job->gradients->weight, width, 0);
    tn_gradient bias =
        tile_gradient(job, at, job->gradients->bias, 1, job->args->vocabulary * width);
    for (size_t i = 0; i < at->rows; i++)
        subtract_targets(worker, job, at, i);
    prefetch_floats(worker, weight.data, at->tokens * width, true);
    prefetch_floats(worker, at->exponentials + tile_floats, tile_floats, false);
    prefetch_next_weights(worker, job, at, CPU_MN_MAJOR);

    if (job->dx)
        add_to_dx(worker, job, at);
    cpu_view e = by_token(cpu, job, at);
    cpu_view factors = {plan->factors + at->local_row, CPU_K_MAJOR};
    if (weight.data) {
        cpu_view x = cpu_view_from(cpu, job->scaled_x, 0, at->local_row);
        cpu_gemm(worker, &(cpu_gemm_args){weight.data, width, weight.accumulate, e, x, at->tokens,
                                          width, at->rows});
    }
    if (bias.data)
        cpu_gemm(worker, &(cpu_gemm_args){bias.data, 0, bias.accumulate, factors, e, 1, at->tokens,
                                          at->rows});
}

static void backward_task(cpu_worker *worker, const void *job, size_t task)
{
    visit_tiles(worker, job, task, backward_tile);
}

static void finish_dx(cpu_worker *worker, const void *state, size_t first, size_t end)
{
    const chunk *job = state;
    size_t width = job->args->width;
    float *dx = job->dx;
    for (size_t partial = 0; partial + 1 < job->plan.spans; partial++)
        worker->kernels->add(dx + first * width,
                             job->plan.dx_partials + (partial * job->rows + first) * width,
                             (end - first) * width);
    for (size_t i = first; i < end; i++)
        worker->kernels->scale(dx + i * width, dx + i * width, job->plan.factors[i], 0, width);
}

/* Only training through a frozen layer does. A loss that is only reported is worth its accuracy. */
static bool runs_in_int8(const cpu_device *cpu, const chunk *job)
{
    const tn_classifier_args *args = job->args;
    return job->gradients && !job->gradients->weight.data && args->packed &&
           cpu_int8_takes(cpu, args->rows, args->width, args->vocabulary);
}

static tn_status run_chunk(cpu_device *cpu, chunk *job)
{
    size_t tasks = tn_divide_up(job->rows, job->plan.block_rows) * job->plan.spans;
    size_t width = job->args->width, start = job->row * width;
    size_t row_step = cpu_row_step(job->rows, width + 32 * job->plan.tiles);
    job->x = (cpu_view){(const float *)job->args->x + start, CPU_K_MAJOR, width};
    cpu_operand x = {job->x, job->rows, width, .is_a = true};
    if (job->int8_weight.blocks)
        TN_TRY(cpu_int8_pack_shared(cpu, &x, CPU_PACKED_A, &job->x));
    else if (job->rows > CPU_GEMV_ROWS && !tn_dtype_is_quantized(job->args->weight.dtype))
        TN_TRY(cpu_pack_shared(cpu, &x, CPU_PACKED_A, &job->x));
    if (job->gradients && job->gradients->x)
        job->dx = (float *)job->gradients->x + start;
    if (job->gradients && job->gradients->weight.data) {
        job->scaled_rows = job->dx;
        if (!job->dx)
            TN_TRY(cpu_reserve(cpu, CPU_PACKED_DZ, job->rows * width, &job->scaled_rows));
    }
    cpu_run(cpu, forward_task, job, tasks);
    cpu_run_ranges(cpu, compute_losses, job, job->rows, row_step);
    if (!job->gradients)
        return TN_OK;
    cpu_operand scaled_x = {{job->scaled_rows, CPU_MN_MAJOR, width}, width, job->rows};
    if (job->scaled_rows)
        TN_TRY(cpu_pack_shared(cpu, &scaled_x, CPU_PACKED_X, &job->scaled_x));
    cpu_run(cpu, backward_task, job, tasks);
    if (job->dx)
        cpu_run_ranges(cpu, finish_dx, job, job->rows, row_step);
    return TN_OK;
}

tn_status cpu_classifier(tn_device *device, const tn_classifier_args *args,
                         const tn_classifier_gradients *gradients)
{
    cpu_device *cpu = cpu_of(device);
    if (gradients && !gradients->x && !gradients->weight.data && !gradients->bias.data)
        gradients = NULL;
    chunk job = {args, gradients};
    const cpu_classifier_plan *plan = &job.plan;
    TN_TRY(cpu_plan_classifier(cpu, args, gradients, &job.plan));
    tn_row_block weight = {args->weight, args->vocabulary};
    if (runs_in_int8(cpu, &job)) {
        job.int8_weight = (cpu_weight){&weight, args->vocabulary, args->width, args->packed};
        TN_TRY(cpu_int8_keep_sections(cpu, job.int8_weight, plan->tile_tokens));
    }
    for (job.row = 0; job.row < args->rows; job.row += job.rows) {
        job.rows = tn_min(plan->chunk_rows, args->rows - job.row);
        TN_TRY(run_chunk(cpu, &job));
    }

    if (gradients) {
        size_t weights = args->vocabulary * args->width, stride = weights + args->vocabulary;
        size_t partials = tn_min(plan->blocks, tn_divide_up(args->rows, plan->block_rows)) - 1;
        cpu_reduce(cpu, (tn_gradient){gradients->weight.data, true},
                   (cpu_partial_sums){plan->dweight_partials, partials, stride, weights});
        cpu_reduce(cpu, (tn_gradient){gradients->bias.data, true},
                   (cpu_partial_sums){plan->dweight_partials + weights, partials, stride,
                                      args->vocabulary});
    }
    for (size_t row = 0; args->total && row < args->rows; row++)
        *args->total += args->losses[row];
    return TN_OK;
}
