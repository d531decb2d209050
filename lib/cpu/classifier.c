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
    MOST_SPANS = 2 * CPU_TASKS,
};
_Static_assert(MOST_BLOCK_ROWS *(MOST_TILE_WORDS + CPU_LINE_FLOATS) <= CPU_SCRATCH_FLOATS,
               "a tile of logits");

/* How the work is cut. */
typedef struct plan {
    size_t tile_words, tiles, spans;
    size_t block_rows, blocks; /* blocks in a chunk */
    size_t stride;             /* of a tile's logits */
    bool packs_weights;        /* once for the call, rather than in cache as each tile comes up */
} plan;

/* Every chunk reads the weights and their gradient. With as many rows as the model is wide, its
 * logits take no more room than those do, and a narrow model's stay in cache. */
static size_t most_block_rows(size_t width)
{
    return tn_min(tn_round_up(width, LEAST_BLOCK_ROWS), MOST_BLOCK_ROWS);
}

static plan make_plan(size_t rows, size_t width, size_t vocabulary)
{
    plan cut = {.tiles = tn_divide_up(vocabulary, MOST_TILE_WORDS)};
    cut.tile_words = tn_round_up(tn_divide_up(vocabulary, cut.tiles), CPU_PANEL_GRAIN);
    cut.stride = cut.tile_words | CPU_LINE_FLOATS;
    cut.spans = tn_min(cut.tiles, MOST_SPANS);
    size_t most = most_block_rows(width);
    cut.blocks = tn_min(tn_divide_up(CPU_TASKS, cut.spans), tn_divide_up(rows, LEAST_BLOCK_ROWS));
    size_t chunks = tn_divide_up(rows, cut.blocks * most);
    cut.block_rows = tn_round_up(tn_divide_up(rows, chunks * cut.blocks), 8);
    cut.packs_weights = rows > cut.block_rows && most < MOST_BLOCK_ROWS;
    return cut;
}

/* What pass 1 learns about one row of one tile. */
typedef struct summary {
    float maximum, sum; /* sum of exp(logit - maximum) */
    float logit_sum;    /* only with smoothing */
    int32_t best;       /* only if asked for */
} summary;

/* What is known about one row. */
typedef struct verdict {
    float target_logit, maximum;
    float factor; /* scale / the sum of exp(logit - maximum) */
} verdict;

typedef struct chunk {
    const tn_classifier_args *args;
    const tn_classifier_gradients *gradients; /* or NULL */
    plan cut;
    cpu_factor words, words_by_depth; /* the weights, for the logits and for dx */
    size_t row, rows;
    summary *summaries; /* [tiles, chunk rows] */
    verdict *verdicts;  /* [chunk rows] */
    float *logits;      /* [blocks, tiles, block_rows, stride], with gradients only */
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
        if (job->logits)
            at.logits.data =
                job->logits + (at.block * cut->tiles + at.tile) * cut->block_rows * cut->stride;
        at.summaries = job->summaries + at.tile * chunk_rows(cut) + at.local_row;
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

static void forward_tile(cpu_worker *worker, const chunk *job, const place *at)
{
    const tn_classifier_args *args = job->args;
    const cpu_scores *logits = &at->logits;
    cpu_product product = {
        .c = logits->data,
        .stride = logits->stride,
        .left = {(const float *)args->x + at->row * args->width, CPU_BY_LINE, args->width},
        .right = cpu_factor_from(worker->device, job->words, at->word, 0),
        .rows = logits->rows,
        .columns = logits->columns,
        .depth = args->width,
    };
    cpu_multiply(worker, &product);

    float maxima[MOST_BLOCK_ROWS], sums[MOST_BLOCK_ROWS];
    for (size_t i = 0; i < logits->rows; i++) {
        float *row = logits->data + i * logits->stride;
        if (args->bias)
            worker->kernels->add(row, args->bias + at->word, logits->columns);
        if (args->smoothing != 0)
            at->summaries[i].logit_sum = worker->kernels->sum(row, logits->columns);
        if (target_column(job, at, i) < logits->columns)
            job->verdicts[at->local_row + i].target_logit = row[target_column(job, at, i)];
        maxima[i] = -FLT_MAX;
    }
    worker->kernels->raise_maxima(logits, maxima);
    for (size_t i = 0; args->best && i < logits->rows; i++)
        at->summaries[i].best = (int32_t)(at->word + find(logits->data + i * logits->stride,
                                                          logits->columns, maxima[i]));
    worker->kernels->exponentiate(logits, maxima, sums);
    for (size_t i = 0; i < logits->rows; i++) {
        at->summaries[i].maximum = maxima[i];
        at->summaries[i].sum = sums[i];
    }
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
        sum += job->summaries[at].sum * expf(job->summaries[at].maximum - best->maximum);
        logit_sum += smoothing != 0 ? job->summaries[at].logit_sum : 0;
    }
    verdict *result = &job->verdicts[i];
    args->losses[row] = (float)(log(sum) + best->maximum - (1 - smoothing) * result->target_logit -
                                smoothing * logit_sum / (double)args->vocabulary);
    result->maximum = best->maximum;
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
 * and p is the exponential that pass 1 left, times a factor for the row and tile. The result goes
 * to the scratch, so that the chunk is only read and need not be written back to memory. */
static void find_dlogits(cpu_worker *worker, const chunk *job, const place *at, float *dbias)
{
    const tn_classifier_args *args = job->args;
    size_t columns = at->logits.columns;
    float scale = *job->gradients->scale;
    float offset = -scale * args->smoothing / (float)args->vocabulary;
    for (size_t i = 0; i < at->logits.rows; i++) {
        float *row = worker->scratch + i * at->logits.stride;
        if (args->targets[at->row + i] == TN_NO_TARGET) {
            memset(row, 0, columns * sizeof *row);
            continue;
        }
        const verdict *whole = &job->verdicts[at->local_row + i];
        float factor = whole->factor * expf(at->summaries[i].maximum - whole->maximum);
        worker->kernels->scale(row, at->logits.data + i * at->logits.stride, factor, offset,
                               columns);
        if (target_column(job, at, i) < columns)
            row[target_column(job, at, i)] -= scale * (1 - args->smoothing);
        if (dbias)
            worker->kernels->add(dbias, row, columns);
    }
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
    find_dlogits(worker, job, at, dbias);

    cpu_product dx = {
        .c = at->span == 0 ? (float *)job->gradients->x + at->row * width
                           : job->dx_parts + ((at->span - 1) * job->rows + at->local_row) * width,
        .stride = width,
        .accumulate = at->tile > at->span * job->cut.tiles / job->cut.spans,
        .left = {worker->scratch, CPU_BY_LINE, shape->stride},
        .right = cpu_factor_from(worker->device, job->words_by_depth, 0, at->word),
        .rows = shape->rows,
        .columns = width,
        .depth = shape->columns,
    };
    cpu_multiply(worker, &dx);
    if (!weight.data)
        return;
    cpu_product dweight = {
        .c = (float *)weight.data + at->word * width,
        .stride = width,
        .accumulate = weight.accumulate || job->row > 0,
        .left = {worker->scratch, CPU_BY_DEPTH, shape->stride},
        .right = {(const float *)args->x + at->row * width, CPU_BY_DEPTH, width},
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

static void run_chunk(cpu_device *cpu, const chunk *job)
{
    size_t tasks = tn_divide_up(job->rows, job->cut.block_rows) * job->cut.spans;
    cpu_run(cpu, forward_task, job, tasks);
    cpu_run_ranges(cpu, judge_rows, job, job->rows, cpu_row_step(job->rows, 32 * job->cut.tiles));
    if (!job->gradients)
        return;
    cpu_run(cpu, backward_task, job, tasks);
    size_t width = job->args->width, floats = job->rows * width;
    tn_gradient dx = {(float *)job->gradients->x + job->row * width, .accumulate = true};
    cpu_sum_parts(cpu, dx, (cpu_parts){job->dx_parts, job->cut.spans - 1, floats, floats});
}

/* The sizes of a chunk's arrays, in floats. */
typedef struct room {
    size_t logits, summaries, verdicts, dx_parts, dweight_parts;
} room;

static room room_for(const plan *cut, size_t width, size_t vocabulary, bool gradients)
{
    size_t rows = chunk_rows(cut);
    room floats = {.summaries = cut->tiles * rows * sizeof(summary) / sizeof(float),
                   .verdicts = rows * sizeof(verdict) / sizeof(float)};
    if (gradients) {
        floats.logits = cut->tiles * rows * cut->stride;
        floats.dx_parts = (cut->spans - 1) * rows * width;
        floats.dweight_parts = (cut->blocks - 1) * vocabulary * (width + 1);
    }
    return floats;
}

void cpu_classifier_needs(const tn_workload *workload, size_t floats[CPU_BUFFER_COUNT])
{
    size_t width = tn_max(workload->width, 1), vocabulary = tn_max(workload->vocabulary, 1);
    plan cut = make_plan(tn_max(workload->rows, 1), width, vocabulary);
    cut.block_rows = most_block_rows(width); /* fewer rows in all may mean more in a block */
    room most = room_for(&cut, width, vocabulary, true);
    size_t packed = cut.block_rows < MOST_BLOCK_ROWS ? tn_round_up(vocabulary, CPU_PANEL_GRAIN) *
                                                           tn_round_up(width, CPU_PANEL_GRAIN)
                                                     : 0;
    size_t needs[CPU_BUFFER_COUNT] = {
        [CPU_PACKED_LEFT] = packed,
        [CPU_PACKED_RIGHT] = packed,
        [CPU_INTERMEDIATE] = most.logits + most.summaries + most.verdicts,
        [CPU_PARTIAL_SUMS] = most.dx_parts + most.dweight_parts,
    };
    for (size_t i = 0; i < CPU_BUFFER_COUNT; i++)
        floats[i] = tn_max(floats[i], needs[i]);
}

/* Finds the chunk its memory, and packs the weights if the plan says so. */
static tn_status prepare(cpu_device *cpu, chunk *job)
{
    const tn_classifier_args *args = job->args;
    room floats = room_for(&job->cut, args->width, args->vocabulary, job->gradients);
    float *memory;
    TN_TRY(cpu_reserve(cpu, CPU_INTERMEDIATE, floats.logits + floats.summaries + floats.verdicts,
                       &memory));
    job->summaries = (summary *)(memory + floats.logits);
    job->verdicts = (verdict *)(memory + floats.logits + floats.summaries);
    if (job->gradients) {
        job->logits = memory;
        TN_TRY(cpu_reserve(cpu, CPU_PARTIAL_SUMS, floats.dx_parts + floats.dweight_parts + 1,
                           &job->dx_parts));
        job->dweight_parts = job->dx_parts + floats.dx_parts;
    }

    job->words = (cpu_factor){args->weight.data, CPU_BY_LINE, args->width, args->weight.dtype};
    job->words_by_depth = job->words;
    job->words_by_depth.layout = CPU_BY_DEPTH;
    if (!job->cut.packs_weights)
        return TN_OK;
    cpu_operand words = {job->words, args->vocabulary, args->width};
    cpu_operand words_by_depth = {job->words_by_depth, args->width, args->vocabulary};
    if (job->gradients)
        TN_TRY(cpu_pack_shared(cpu, &words_by_depth, CPU_PACKED_LEFT, &job->words_by_depth));
    return cpu_pack_shared(cpu, &words, CPU_PACKED_RIGHT, &job->words);
}

tn_status cpu_classifier(tn_device *device, const tn_classifier_args *args,
                         const tn_classifier_gradients *gradients)
{
    cpu_device *cpu = cpu_of(device);
    chunk job = {args, gradients, make_plan(args->rows, args->width, args->vocabulary)};
    TN_TRY(prepare(cpu, &job));
    for (job.row = 0; job.row < args->rows; job.row += job.rows) {
        job.rows = tn_min(chunk_rows(&job.cut), args->rows - job.row);
        run_chunk(cpu, &job);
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
