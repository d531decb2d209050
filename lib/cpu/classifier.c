/* The output layer fused with its loss.
 *
 * The rows go a chunk at a time, so that only one chunk's logits exist. A chunk is one block of
 * rows, or several if the vocabulary is small, and the vocabulary is cut into spans of tiles. A
 * task is one block and one span, and each chunk takes three passes:
 *
 *     1. each tile's logits, their maximum in each row, and exp(logit - maximum)
 *     2. each row's softmax denominator and loss, from its tiles' maxima and sums
 *     3. each tile's gradient, and its products with x and with the weights */
#include "cpu/operations.h"
#include "cpu/product.h"

#include <float.h>
#include <math.h>

enum {
    MOST_TILE_WORDS = 256,
    MOST_BLOCK_ROWS = 256,
    LEAST_BLOCK_ROWS = 64,
    BAND_ROWS = 16, /* go through the elementwise steps together, in the first-level cache */
    MOST_SPANS = 2 * CPU_TASKS,
};
_Static_assert((BAND_ROWS + 2 * MOST_BLOCK_ROWS) * (MOST_TILE_WORDS + CPU_LINE_FLOATS) <=
                   CPU_SCRATCH_FLOATS,
               "a band of a tile's gradient, and the whole of it packed both ways");

/* How the work is cut. */
typedef struct plan {
    size_t tile_words, tiles, spans;
    size_t block_rows, blocks; /* blocks in a chunk */
    size_t stride;             /* of a tile's logits */
    size_t cells;              /* in a row of a tile's exponentials */
} plan;

/* Every chunk packs the weights and adds to their gradient, so its blocks are as tall as can be. */
static plan make_plan(const cpu_device *cpu, size_t rows, size_t vocabulary)
{
    plan cut = {.tiles = tn_divide_up(vocabulary, MOST_TILE_WORDS)};
    cut.tile_words = tn_round_up(tn_divide_up(vocabulary, cut.tiles), CPU_PANEL_GRAIN);
    cut.stride = cut.tile_words | CPU_LINE_FLOATS;
    cut.cells = cut.tile_words / cpu->multiplier->cell_depth;
    cut.spans = tn_min(cut.tiles, MOST_SPANS);
    size_t most_blocks = tn_divide_up(rows, LEAST_BLOCK_ROWS);
    cut.blocks = tn_max(tn_min(tn_divide_up(CPU_TASKS, cut.spans), most_blocks), 1);
    size_t chunks = tn_divide_up(rows, cut.blocks * MOST_BLOCK_ROWS);
    cut.block_rows = tn_round_up(tn_divide_up(rows, chunks * cut.blocks), 8);
    return cut;
}

/* What pass 1 learns about one row of one tile. */
typedef struct summary {
    float maximum, sum; /* sum of exp(logit - maximum) */
    float logit_sum;    /* only with smoothing */
    int32_t best;       /* only if asked for */
    float share;        /* from pass 2: exp(maximum - the row's maximum) */
} summary;

/* What is known about one row. */
typedef struct verdict {
    float target_logit;
    float factor; /* scale / the sum of exp(logit - maximum) */
} verdict;

typedef struct chunk {
    const tn_classifier_args *args;
    const tn_classifier_gradients *gradients; /* or NULL */
    plan cut;
    size_t row, rows;
    cpu_factor x, x_by_depth; /* the chunk's rows, packed for the logits and for dweight */
    summary *summaries;       /* [tiles, chunk rows] */
    verdict *verdicts;        /* [chunk rows] */
    float *exponentials;      /* [blocks, tiles, block_rows, cells], with gradients only */
    /* The first span adds to dx itself, and the first block to dweight and dbias. */
    float *dx_parts;      /* [spans - 1, rows, width] */
    float *dweight_parts; /* [blocks - 1, vocabulary * (width + 1)] dweight, then dbias */
} chunk;

/* One tile of one block. */
typedef struct place {
    size_t block, span, tile;
    size_t local_row, row, word; /* the first row in the chunk and in x; the first word */
    cpu_scores logits;
    summary *summaries;
    float *exponentials;
} place;

static size_t chunk_rows(const plan *cut)
{
    return cut->blocks * cut->block_rows;
}

/* Calls `visit` on each tile of a task. */
static void visit_tiles(cpu_worker *worker, const chunk *job, size_t task,
                        void (*visit)(cpu_worker *, const chunk *, const place *))
{
    const plan *cut = &job->cut;
    place at = {.block = task / cut->spans, .span = task % cut->spans};
    at.local_row = at.block * cut->block_rows;
    at.row = job->row + at.local_row;
    at.logits = (cpu_scores){worker->scratch, tn_min(cut->block_rows, job->rows - at.local_row),
                             .stride = cut->stride, .visible = MOST_TILE_WORDS, .scale = 1};
    size_t end = (at.span + 1) * cut->tiles / cut->spans;
    for (at.tile = at.span * cut->tiles / cut->spans; at.tile < end; at.tile++) {
        at.word = at.tile * cut->tile_words;
        at.logits.columns = tn_min(cut->tile_words, job->args->vocabulary - at.word);
        if (job->exponentials)
            at.exponentials = job->exponentials +
                              (at.block * cut->tiles + at.tile) * cut->block_rows * cut->cells;
        at.summaries = job->summaries + at.tile * chunk_rows(cut) + at.local_row;
        cpu_forget(&worker->ahead);
        visit(worker, job, &at);
    }
}

/* The column of a row's target; not below logits.columns if the tile lacks it. */
static size_t target_column(const chunk *job, const place *at, size_t i)
{
    return (size_t)job->args->targets[at->row + i] - at->word;
}

static size_t find(const float *values, size_t count, float wanted)
{
    for (size_t i = 0; i < count; i++)
        if (values[i] == wanted)
            return i;
    return 0;
}

/* The weights from this word on. */
static cpu_factor words_from(const cpu_device *cpu, const chunk *job, size_t word)
{
    tn_matrix weight = job->args->weight;
    cpu_factor all = {weight.data, CPU_BY_LINE, job->args->width, weight.dtype};
    return cpu_factor_from(cpu, all, word, 0);
}

static void foresee_next_words(cpu_worker *worker, const chunk *job, const place *at)
{
    size_t word = at->word + at->logits.columns;
    cpu_operand next = {words_from(worker->device, job, word),
                        tn_min(job->cut.tile_words, job->args->vocabulary - word),
                        job->args->width};
    cpu_foresee(&worker->ahead, cpu_region_of(worker->device, &next));
}

static void foresee_floats(cpu_worker *worker, const float *start, size_t count, bool is_written)
{
    cpu_foresee(&worker->ahead, cpu_tile_region(start, 0, (cpu_tile){0, 1, 0, count}, is_written));
}

/* Summarizes the band of a tile's logits that begins at row `first`. For backward it keeps their
 * exponentials as cells, so in bf16 they take half the memory. */
static void forward_band(cpu_worker *worker, const chunk *job, const place *at, size_t first)
{
    const tn_classifier_args *args = job->args;
    cpu_scores band = at->logits;
    band.data += first * band.stride;
    band.rows = tn_min(BAND_ROWS, band.rows - first);
    summary *summaries = at->summaries + first;

    float maxima[BAND_ROWS], sums[BAND_ROWS];
    for (size_t i = 0; i < band.rows; i++) {
        float *row = band.data + i * band.stride;
        size_t target = target_column(job, at, first + i);
        if (args->bias)
            worker->kernels->add(row, args->bias + at->word, band.columns);
        if (args->smoothing != 0)
            summaries[i].logit_sum = worker->kernels->sum(row, band.columns);
        if (target < band.columns)
            job->verdicts[at->local_row + first + i].target_logit = row[target];
        maxima[i] = -FLT_MAX;
    }
    worker->kernels->raise_maxima(&band, maxima);
    for (size_t i = 0; args->best && i < band.rows; i++)
        summaries[i].best =
            (int32_t)(at->word + find(band.data + i * band.stride, band.columns, maxima[i]));
    worker->kernels->exponentiate(&band, maxima, sums);
    for (size_t i = 0; i < band.rows; i++) {
        summaries[i].maximum = maxima[i];
        summaries[i].sum = sums[i];
    }
    if (at->exponentials)
        cpu_pack_into(
            worker->device,
            &(cpu_operand){{band.data, CPU_BY_LINE, band.stride}, band.rows, band.columns},
            (cpu_factor){at->exponentials + first * job->cut.cells, CPU_CELLS, job->cut.cells});
}

static void forward_tile(cpu_worker *worker, const chunk *job, const place *at)
{
    const cpu_scores *logits = &at->logits;
    cpu_product product = {
        .c = logits->data,
        .stride = logits->stride,
        .left = cpu_factor_from(worker->device, job->x, at->local_row, 0),
        .right = words_from(worker->device, job, at->word),
        .rows = logits->rows,
        .columns = logits->columns,
        .depth = job->args->width,
    };
    foresee_floats(worker, at->exponentials, logits->rows * job->cut.cells, true);
    foresee_next_words(worker, job, at);
    cpu_multiply(worker, &product);
    for (size_t first = 0; first < logits->rows; first += BAND_ROWS)
        forward_band(worker, job, at, first);
}

static void forward_task(cpu_worker *worker, const void *job, size_t task)
{
    visit_tiles(worker, job, task, forward_tile);
}

/* Since log p = logit - log_sum, where log_sum = log sum exp(logit):
 *
 *     loss = log_sum - (1 - smoothing) logit[target] - smoothing * mean(logit) */
static void judge_row(const chunk *job, size_t i)
{
    const tn_classifier_args *args = job->args;
    size_t step = chunk_rows(&job->cut), end = job->cut.tiles * step, row = job->row + i;
    const summary *best = &job->summaries[i];
    for (size_t at = i; at < end; at += step)
        if (job->summaries[at].maximum > best->maximum)
            best = &job->summaries[at];
    if (args->best)
        args->best[row] = best->best;
    args->losses[row] = 0;
    if (args->targets[row] == TN_NO_TARGET)
        return;

    double sum = 0, logit_sum = 0, smoothing = args->smoothing;
    for (size_t at = i; at < end; at += step) {
        summary *tile = &job->summaries[at];
        tile->share = expf(tile->maximum - best->maximum);
        sum += tile->sum * tile->share;
        logit_sum += smoothing != 0 ? tile->logit_sum : 0;
    }
    verdict *result = &job->verdicts[i];
    args->losses[row] = (float)(log(sum) + best->maximum - (1 - smoothing) * result->target_logit -
                                smoothing * logit_sum / (double)args->vocabulary);
    result->factor = job->gradients ? (float)(*job->gradients->scale / sum) : 0;
}

static void judge_rows(cpu_worker *worker, const void *job, size_t first, size_t end)
{
    (void)worker;
    for (size_t i = first; i < end; i++)
        judge_row(job, i);
}

/* The derivative of log_sum is p, so
 *
 *     dlogit = scale * (p - smoothing / vocabulary - (1 - smoothing) [word is the target])
 *
 * and p is the exponential that pass 1 left, times a factor for the row and tile. */
static void find_dlogits(cpu_worker *worker, const chunk *job, const place *at, size_t i,
                         float *row, float *dbias)
{
    const tn_classifier_args *args = job->args;
    size_t columns = at->logits.columns, target = target_column(job, at, i);
    if (args->targets[at->row + i] == TN_NO_TARGET) {
        memset(row, 0, columns * sizeof *row);
        return;
    }
    float scale = *job->gradients->scale;
    tn_matrix exponentials = {at->exponentials + i * job->cut.cells,
                              worker->device->multiplier->cell_depth == 2 ? TN_BF16 : TN_F32};
    worker->kernels->widen_scaled(row, exponentials,
                                  job->verdicts[at->local_row + i].factor * at->summaries[i].share,
                                  -scale * args->smoothing / (float)args->vocabulary, columns);
    if (target < columns)
        row[target] -= scale * (1 - args->smoothing);
    if (dbias)
        worker->kernels->add(dbias, row, columns);
}

/* A tile's dlogits as the left factor of each product. They are in the scratch, so that the chunk
 * is only read and need not be written back to memory. */
typedef struct packed_dlogits {
    cpu_factor by_line, by_depth;
} packed_dlogits;

static packed_dlogits pack_dlogits(cpu_worker *worker, const chunk *job, const place *at,
                                   float *dbias)
{
    const cpu_device *cpu = worker->device;
    size_t rows = at->logits.rows, columns = at->logits.columns, stride = at->logits.stride;
    size_t cells = tn_round_up(job->cut.cells, CPU_LINE_FLOATS) | CPU_LINE_FLOATS;
    float *band = worker->scratch, *lines = band + BAND_ROWS * stride;
    packed_dlogits packed = {
        {lines, CPU_CELLS, cells},
        {lines + rows * cells, CPU_PANELS, tn_divide_up(rows, cpu->multiplier->cell_depth)}};
    for (size_t first = 0; first < rows; first += BAND_ROWS) {
        size_t count = tn_min(BAND_ROWS, rows - first);
        for (size_t i = 0; i < count; i++)
            find_dlogits(worker, job, at, first + i, band + i * stride, dbias);
        cpu_pack_into(cpu, &(cpu_operand){{band, CPU_BY_LINE, stride}, count, columns},
                      cpu_factor_from(cpu, packed.by_line, first, 0));
        cpu_pack_into(cpu, &(cpu_operand){{band, CPU_BY_DEPTH, stride}, columns, count},
                      cpu_factor_from(cpu, packed.by_depth, 0, first));
    }
    return packed;
}

/*     dx = dlogits weight,    dweight = dlogits^T x,    dbias = the sum of the rows of dlogits */
static void backward_tile(cpu_worker *worker, const chunk *job, const place *at)
{
    const tn_classifier_args *args = job->args;
    const cpu_scores *shape = &at->logits;
    size_t width = args->width;
    tn_gradient weight = job->gradients->weight, bias = job->gradients->bias;
    if (at->block > 0) {
        float *part = job->dweight_parts + (at->block - 1) * args->vocabulary * (width + 1);
        weight = (tn_gradient){weight.data ? part : NULL};
        bias = (tn_gradient){bias.data ? part + args->vocabulary * width : NULL};
    }
    float *dbias = bias.data ? (float *)bias.data + at->word : NULL;
    if (dbias && !bias.accumulate && job->row == 0)
        memset(dbias, 0, shape->columns * sizeof *dbias);
    packed_dlogits dlogits = pack_dlogits(worker, job, at, dbias);

    float *dweight_rows = weight.data ? (float *)weight.data + at->word * width : NULL;
    size_t tile_floats = job->cut.block_rows * job->cut.cells;
    foresee_floats(worker, dweight_rows, shape->columns * width, true);
    foresee_floats(worker, at->exponentials + tile_floats, tile_floats, false);
    foresee_next_words(worker, job, at);

    cpu_product dx = {
        .c = at->span == 0 ? (float *)job->gradients->x + at->row * width
                           : job->dx_parts + ((at->span - 1) * job->rows + at->local_row) * width,
        .stride = width,
        .accumulate = at->tile > at->span * job->cut.tiles / job->cut.spans,
        .left = dlogits.by_line,
        .right = words_from(worker->device, job, at->word),
        .rows = shape->rows,
        .columns = width,
        .depth = shape->columns,
    };
    dx.right.layout = CPU_BY_DEPTH;
    cpu_multiply(worker, &dx);
    if (!weight.data)
        return;
    cpu_product dweight = {
        .c = dweight_rows,
        .stride = width,
        .accumulate = weight.accumulate || job->row > 0,
        .left = dlogits.by_depth,
        .right = cpu_factor_from(worker->device, job->x_by_depth, 0, at->local_row),
        .rows = shape->columns,
        .columns = width,
        .depth = shape->rows,
    };
    cpu_multiply(worker, &dweight);
}

static void backward_task(cpu_worker *worker, const void *job, size_t task)
{
    visit_tiles(worker, job, task, backward_tile);
}

static tn_status run_chunk(cpu_device *cpu, chunk *job)
{
    size_t tasks = tn_divide_up(job->rows, job->cut.block_rows) * job->cut.spans;
    size_t width = job->args->width, floats = job->rows * width;
    const float *x = (const float *)job->args->x + job->row * width;
    cpu_operand by_line = {{x, CPU_BY_LINE, width}, job->rows, width, .is_left = true};
    cpu_operand by_depth = {{x, CPU_BY_DEPTH, width}, width, job->rows};
    job->x = by_line.factor;
    if (job->rows > CPU_FEW_ROWS && job->args->weight.dtype != TN_Q8_0)
        TN_TRY(cpu_pack_shared(cpu, &by_line, CPU_PACKED_LEFT, &job->x));
    cpu_run(cpu, forward_task, job, tasks);
    cpu_run_ranges(cpu, judge_rows, job, job->rows, cpu_row_step(job->rows, 32 * job->cut.tiles));
    if (!job->gradients)
        return TN_OK;
    TN_TRY(cpu_pack_shared(cpu, &by_depth, CPU_PACKED_X, &job->x_by_depth));
    cpu_run(cpu, backward_task, job, tasks);
    tn_gradient dx = {(float *)job->gradients->x + job->row * width, .accumulate = true};
    cpu_sum_parts(cpu, dx, (cpu_parts){job->dx_parts, job->cut.spans - 1, floats, floats});
    return TN_OK;
}

/* The sizes of a chunk's arrays, in floats. */
typedef struct room {
    size_t exponentials, summaries, verdicts, dx_parts, dweight_parts;
} room;

static room room_for(const plan *cut, size_t width, size_t vocabulary, bool gradients)
{
    size_t rows = chunk_rows(cut);
    room floats = {.summaries = cut->tiles * rows * sizeof(summary) / sizeof(float),
                   .verdicts = rows * sizeof(verdict) / sizeof(float)};
    if (gradients) {
        floats.exponentials = cut->tiles * rows * cut->cells;
        floats.dx_parts = (cut->spans - 1) * rows * width;
        floats.dweight_parts = (cut->blocks - 1) * vocabulary * (width + 1);
    }
    return floats;
}

void cpu_classifier_needs(const cpu_device *cpu, const tn_workload *workload,
                          size_t floats[CPU_BUFFER_COUNT])
{
    size_t width = tn_max(workload->width, 1), vocabulary = tn_max(workload->vocabulary, 1);
    size_t rows = tn_max(workload->rows, 1);
    plan cut = make_plan(cpu, rows, vocabulary);
    /* Fewer rows in all may mean more in a block. */
    cut.block_rows = tn_min(tn_round_up(rows, 8), MOST_BLOCK_ROWS);
    room most = room_for(&cut, width, vocabulary, true);
    size_t needs[CPU_BUFFER_COUNT] = {
        [CPU_INTERMEDIATE] = most.exponentials + most.summaries + most.verdicts,
        [CPU_PARTIAL_SUMS] = most.dx_parts + most.dweight_parts,
    };
    for (size_t i = 0; i < CPU_BUFFER_COUNT; i++)
        floats[i] = tn_max(floats[i], needs[i]);
}

/* Finds the chunk its memory. */
static tn_status prepare(cpu_device *cpu, chunk *job)
{
    const tn_classifier_args *args = job->args;
    room floats = room_for(&job->cut, args->width, args->vocabulary, job->gradients);
    float *memory;
    TN_TRY(cpu_reserve(cpu, CPU_INTERMEDIATE,
                       floats.exponentials + floats.summaries + floats.verdicts, &memory));
    job->summaries = (summary *)(memory + floats.exponentials);
    job->verdicts = (verdict *)(memory + floats.exponentials + floats.summaries);
    if (job->gradients) {
        job->exponentials = memory;
        TN_TRY(cpu_reserve(cpu, CPU_PARTIAL_SUMS, floats.dx_parts + floats.dweight_parts + 1,
                           &job->dx_parts));
        job->dweight_parts = job->dx_parts + floats.dx_parts;
    }
    return TN_OK;
}

tn_status cpu_classifier(tn_device *device, const tn_classifier_args *args,
                         const tn_classifier_gradients *gradients)
{
    cpu_device *cpu = cpu_of(device);
    chunk job = {args, gradients, make_plan(cpu, args->rows, args->vocabulary)};
    TN_TRY(prepare(cpu, &job));
    for (job.row = 0; job.row < args->rows; job.row += job.rows) {
        job.rows = tn_min(chunk_rows(&job.cut), args->rows - job.row);
        TN_TRY(run_chunk(cpu, &job));
    }

    if (gradients) {
        size_t weights = args->vocabulary * args->width, stride = weights + args->vocabulary;
        size_t parts = tn_min(job.cut.blocks, tn_divide_up(args->rows, job.cut.block_rows)) - 1;
        cpu_sum_parts(cpu, (tn_gradient){gradients->weight.data, true},
                      (cpu_parts){job.dweight_parts, parts, stride, weights});
        cpu_sum_parts(cpu, (tn_gradient){gradients->bias.data, true},
                      (cpu_parts){job.dweight_parts + weights, parts, stride, args->vocabulary});
    }
    for (size_t row = 0; args->total && row < args->rows; row++)
        *args->total += args->losses[row];
    return TN_OK;
}
