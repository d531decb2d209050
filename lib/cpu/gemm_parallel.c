/* GEMM on all threads: splitting C into tiles, and packing what several tiles will read. */
#include "cpu/blas.h"
#include "cpu/gemm.h"
#include "cpu/quantized.h"

enum {
    SPAN_COLUMNS = 4 * CPU_BLOCK_N,
    ROW_GRAIN = 16, /* more than CPU_GEMV_ROWS, and even, so that no cell is split */
    BLOCKED_TILE_ROWS = 256,
    CACHED_WEIGHTS = 3 << 18,
    INT8_TILE_ROWS = 192,
    INT8_TILE_BYTES = 256 << 10, /* of A */
};

typedef struct tiling {
    cpu_gemm_args gemm;
    size_t rows, columns; /* of a tile; at first the whole */
    cpu_hooks hooks;
    bool uses_blas;
    bool keeps_b; /* each thread packs B for itself, once */
} tiling;

/* The length of a piece: whole grains, up to `longest`, and as nearly as they allow a multiple of
 * `pieces` in all, so that threads get equal shares. */
static size_t piece_length(size_t length, size_t pieces, size_t grain, size_t longest)
{
    size_t count = tn_round_up(tn_divide_up(length, longest), pieces);
    size_t longer = tn_round_up(tn_divide_up(length, count), grain);
    return tn_divide_up(length, longer) >= pieces ? longer : tn_max(grain, longer - grain);
}

/* Each band of rows reads all of B, which is slow if that is a weight too large for the L2 cache.
 * An fp32 weight may be training, where bands pay for that by packing for its gradient. */
static bool outgrows_bands(const cpu_gemm_args *gemm)
{
    return gemm->m >= tn_max(gemm->n, 2 * BLOCKED_TILE_ROWS) &&
           gemm->n * gemm->k > CACHED_WEIGHTS && gemm->a.layout == CPU_K_MAJOR &&
           gemm->b.dtype != TN_F32 && !cpu_is_integer(gemm->b);
}

/* The longer of M and N is split first. If that gives enough tiles, each piece of the larger
 * operand belongs to one tile, which packs it straight into its own cache; only the smaller is
 * shared. */
static void choose_tiles(tiling *job)
{
    const cpu_gemm_args *gemm = &job->gemm;
    size_t rows = gemm->m, columns = gemm->n;
    size_t row_grain = gemm->a.layout == CPU_K_MAJOR ? ROW_GRAIN : CPU_PANEL_GRAIN;
    /* The widest micro-kernel spans two panels. A weight's gradient is small and has both operands
     * packed, so it can be split by rows instead at no cost. */
    size_t column_grain = (gemm->a.layout == CPU_PANELS ? 2 : 1) * CPU_PANEL_GRAIN;
    if (rows * columns * gemm->k <= 8 * CPU_TASK_FLOATS)
        return;
    if (outgrows_bands(gemm)) {
        job->rows = piece_length(rows, 4, row_grain, BLOCKED_TILE_ROWS);
        job->columns = piece_length(columns, 4, column_grain, CPU_BLOCK_N);
    } else if (rows >= columns) {
        job->rows = piece_length(rows, CPU_TASKS, row_grain, CPU_BLOCK_M);
        size_t pieces = tn_divide_up(CPU_TASKS, tn_divide_up(rows, job->rows));
        if (pieces > 1)
            job->columns = piece_length(columns, pieces, column_grain, columns);
    } else {
        job->columns = piece_length(columns, CPU_TASKS, column_grain, CPU_BLOCK_N);
        size_t pieces = tn_divide_up(CPU_TASKS, tn_divide_up(columns, job->columns));
        if (pieces > 1)
            job->rows = piece_length(rows, pieces, row_grain, rows);
    }
}

/* In int8 both operands are packed already. A tile's rows of A stay in the L2 cache, and the tiles
 * beside it follow. */
static void choose_int8_tiles(tiling *job)
{
    const cpu_gemm_args *gemm = &job->gemm;
    job->columns = gemm->m > CPU_PANEL_GRAIN ? CPU_BLOCK_N : CPU_BLOCK_N / 2;
    size_t pieces = tn_divide_up(CPU_TASKS, tn_divide_up(gemm->n, job->columns));
    size_t rows = tn_min(tn_max(INT8_TILE_BYTES / gemm->k, CPU_BLOCK_M), INT8_TILE_ROWS);
    if (gemm->m > CPU_PANEL_GRAIN)
        job->rows = piece_length(gemm->m, pieces, ROW_GRAIN, rows);
}

static size_t tile_count(const tiling *job)
{
    return tn_divide_up(job->gemm.m, job->rows) * tn_divide_up(job->gemm.n, job->columns);
}

static cpu_tile tile_at(const tiling *job, size_t index)
{
    size_t across = tn_divide_up(job->gemm.n, job->columns);
    size_t row = index / across * job->rows, column = index % across * job->columns;
    return (cpu_tile){row, tn_min(job->rows, job->gemm.m - row), column,
                      tn_min(job->columns, job->gemm.n - column)};
}

static cpu_gemm_args gemm_of_tile(const cpu_device *device, const cpu_gemm_args *whole,
                                  cpu_tile tile)
{
    cpu_gemm_args part = *whole;
    part.c += tile.row * whole->stride + tile.column;
    part.a = cpu_view_from(device, whole->a, tile.row, 0);
    part.b = cpu_view_from(device, whole->b, tile.column, 0);
    part.m = tile.rows;
    part.n = tile.columns;
    return part;
}

/* OpenBLAS packs both operands of every tile, so its tiles are as few and as square as can be. */
static void choose_blas_tiles(tiling *job)
{
    while (tile_count(job) < CPU_TASKS) {
        size_t *longer = job->rows >= job->columns ? &job->rows : &job->columns;
        *longer = tn_round_up(tn_divide_up(*longer, 2), CPU_CACHE_LINE_FLOATS);
    }
}

/* A thread's next tile is most often the next in order. */
static void prefetch_tile(cpu_worker *worker, const tiling *job, cpu_tile tile, cpu_tile next)
{
    const cpu_device *device = worker->device;
    cpu_gemm_args part = gemm_of_tile(device, &job->gemm, next);
    cpu_operand a = {part.a, part.m, part.k};
    cpu_operand b = {part.b, part.n, part.k};
    if (next.row != tile.row && !job->hooks.begin)
        cpu_prefetch_later(&worker->prefetcher, cpu_region_of(device, &a));
    if (next.column != tile.column && !job->keeps_b)
        cpu_prefetch_later(&worker->prefetcher, cpu_region_of(device, &b));
    if (job->hooks.prefetch)
        job->hooks.prefetch(worker, job->hooks.state, next);
}

static void multiply_and_finish(cpu_worker *worker, const tiling *job, const cpu_gemm_args *part,
                                cpu_tile tile)
{
    if (job->uses_blas)
        cpu_blas_gemm(part);
    else
        cpu_gemm(worker, part);
    if (job->hooks.finish)
        job->hooks.finish(worker, job->hooks.state, tile);
}

/* Whether the tiles are whole columns, too many rows to stay in cache, of a B that a thread can
 * hold. */
static bool has_tall_tiles(const cpu_device *device, const tiling *job)
{
    const cpu_gemm_args *gemm = &job->gemm;
    cpu_operand b = {gemm->b, job->columns, gemm->k};
    return job->rows == gemm->m && gemm->m > 2 * CPU_BLOCK_M && job->columns < gemm->n &&
           !job->uses_blas && !cpu_is_packed(gemm->b) && !cpu_is_integer(gemm->b) &&
           cpu_packed_floats(device, &b) <= CPU_KEPT_FLOATS;
}

/* A tall tile goes a block of rows at a time, so that a block is still in cache when finished. */
static void multiply_tall_tile(cpu_worker *worker, const void *state, size_t index)
{
    const tiling *job = state;
    const cpu_device *device = worker->device;
    cpu_tile block = tile_at(job, index);
    cpu_operand b = {cpu_view_from(device, job->gemm.b, block.column, 0), block.columns,
                     job->gemm.k};
    cpu_view packed_b = cpu_pack(device, &b, worker->kept_b_cells);
    for (; block.row < job->gemm.m; block.row += CPU_BLOCK_M) {
        block.rows = tn_min(CPU_BLOCK_M, job->gemm.m - block.row);
        cpu_prefetch_clear(&worker->prefetcher);
        if (job->hooks.prefetch)
            job->hooks.prefetch(worker, job->hooks.state, block);
        if (block.row + 2 * CPU_BLOCK_M >= job->gemm.m && index + 1 < tile_count(job)) {
            b.view = cpu_view_from(device, job->gemm.b, block.column + block.columns, 0);
            cpu_prefetch_later(&worker->prefetcher, cpu_region_of(device, &b));
        }
        cpu_gemm_args part = gemm_of_tile(device, &job->gemm, block);
        part.b = packed_b;
        multiply_and_finish(worker, job, &part, block);
    }
}

/* A wide tile likewise goes a span of columns at a time. */
static void multiply_tile(cpu_worker *worker, const void *state, size_t index)
{
    const tiling *job = state;
    const cpu_hooks *hooks = &job->hooks;
    cpu_gemm_args whole = job->gemm;
    if (job->keeps_b) {
        cpu_operand b = {whole.b, whole.n, whole.k};
        if (!worker->kept_b.data)
            worker->kept_b = cpu_pack(worker->device, &b, worker->kept_b_cells);
        whole.b = worker->kept_b;
    }
    cpu_tile tile = tile_at(job, index), span = tile;
    if (hooks->begin)
        hooks->begin(worker, hooks->state, tile);
    if (index + 1 < tile_count(job))
        prefetch_tile(worker, job, tile, tile_at(job, index + 1));
    size_t end = tile.column + tile.columns;
    for (; span.column < end; span.column += SPAN_COLUMNS) {
        span.columns = tn_min(SPAN_COLUMNS, end - span.column);
        cpu_gemm_args part = gemm_of_tile(worker->device, &whole, span);
        multiply_and_finish(worker, job, &part, span);
    }
}

/* A small B is packed in less time than it could be handed from one core to another. */
static tn_status pack_what_is_shared(cpu_device *device, tiling *job)
{
    cpu_gemm_args *gemm = &job->gemm;
    cpu_operand a = {gemm->a, gemm->m, gemm->k, .is_a = true};
    cpu_operand b = {gemm->b, gemm->n, gemm->k};
    if (cpu_is_integer(gemm->b))
        return cpu_quantize_shared(device, &a, CPU_PACKED_A, &gemm->a);
    if (job->columns < gemm->n && gemm->m > CPU_GEMV_ROWS)
        TN_TRY(cpu_pack_shared(device, &a, CPU_PACKED_A, &gemm->a));
    if (job->rows >= gemm->m || cpu_is_packed(gemm->b))
        return TN_OK;
    job->keeps_b = cpu_packed_floats(device, &b) <= CPU_KEPT_FLOATS;
    if (job->keeps_b)
        return TN_OK;
    return cpu_pack_shared(device, &b, CPU_PACKED_B, &gemm->b);
}

static tiling tiling_of(const cpu_device *device, const cpu_gemm_args *gemm)
{
    tiling job = {*gemm, gemm->m, gemm->n, .uses_blas = cpu_blas_takes(device, gemm)};
    if (job.uses_blas)
        choose_blas_tiles(&job);
    else if (gemm->b.layout == CPU_INT8_PANELS)
        choose_int8_tiles(&job);
    else
        choose_tiles(&job);
    return job;
}

size_t cpu_tile_rows(const cpu_device *device, const cpu_gemm_args *gemm)
{
    tiling job = tiling_of(device, gemm);
    return job.columns >= gemm->n ? job.rows : 0;
}

tn_status cpu_gemm_parallel(cpu_device *device, const cpu_gemm_args *gemm, const cpu_hooks *hooks)
{
    tiling job = tiling_of(device, gemm);
    if (hooks)
        job.hooks = *hooks;
    if (!job.uses_blas)
        TN_TRY(pack_what_is_shared(device, &job));
    cpu_run(device, has_tall_tiles(device, &job) ? multiply_tall_tile : multiply_tile, &job,
            tile_count(&job));
    return TN_OK;
}
