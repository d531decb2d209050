/* A product on all threads: cutting it into tiles, and packing what several tiles will read. */
#include "cpu/blas.h"
#include "cpu/gemm.h"
#include "cpu/quantized.h"

enum {
    SPAN_COLUMNS = 4 * CPU_BLOCK_COLUMNS,
    ROW_GRAIN = 16, /* more than CPU_GEMV_ROWS, and even, so that no cell is split */
};

typedef struct tiling {
    cpu_gemm_args product;
    size_t rows, columns; /* of a tile; at first the whole */
    cpu_hooks hooks;
    bool uses_blas;
    bool keeps_right; /* each thread packs the right factor for itself, once */
} tiling;

/* The length of a piece: whole grains, up to `most`, and as nearly as they allow a multiple of
 * `pieces` in all, so that threads get equal shares. */
static size_t cut(size_t length, size_t pieces, size_t grain, size_t most)
{
    size_t count = tn_round_up(tn_divide_up(length, most), pieces);
    size_t longer = tn_round_up(tn_divide_up(length, count), grain);
    return tn_divide_up(length, longer) >= pieces ? longer : tn_max(grain, longer - grain);
}

/* The longer side is cut first. If that gives enough tiles, each part of the larger factor belongs
 * to one tile, which packs it straight into its own cache; only the smaller factor is shared. */
static void choose_tiles(tiling *job)
{
    const cpu_gemm_args *product = &job->product;
    size_t rows = product->rows, columns = product->columns;
    size_t row_grain = product->left.layout == CPU_BY_LINE ? ROW_GRAIN : CPU_PANEL_GRAIN;
    if (rows * columns * product->depth <= 8 * CPU_TASK_FLOATS)
        return;
    if (rows >= columns) {
        job->rows = cut(rows, CPU_TASKS, row_grain, CPU_BLOCK_ROWS);
        size_t pieces = tn_divide_up(CPU_TASKS, tn_divide_up(rows, job->rows));
        if (pieces > 1)
            job->columns = cut(columns, pieces, CPU_PANEL_GRAIN, columns);
    } else {
        job->columns = cut(columns, CPU_TASKS, CPU_PANEL_GRAIN, CPU_BLOCK_COLUMNS);
        size_t pieces = tn_divide_up(CPU_TASKS, tn_divide_up(columns, job->columns));
        if (pieces > 1)
            job->rows = cut(rows, pieces, row_grain, rows);
    }
}

static size_t tile_count(const tiling *job)
{
    return tn_divide_up(job->product.rows, job->rows) *
           tn_divide_up(job->product.columns, job->columns);
}

static cpu_tile tile_at(const tiling *job, size_t index)
{
    size_t across = tn_divide_up(job->product.columns, job->columns);
    size_t row = index / across * job->rows, column = index % across * job->columns;
    return (cpu_tile){row, tn_min(job->rows, job->product.rows - row), column,
                      tn_min(job->columns, job->product.columns - column)};
}

static cpu_gemm_args part_of(const cpu_device *device, const cpu_gemm_args *whole, cpu_tile tile)
{
    cpu_gemm_args part = *whole;
    part.c += tile.row * whole->stride + tile.column;
    part.left = cpu_factor_from(device, whole->left, tile.row, 0);
    part.right = cpu_factor_from(device, whole->right, tile.column, 0);
    part.rows = tile.rows;
    part.columns = tile.columns;
    return part;
}

/* OpenBLAS packs both factors of every tile, so its tiles are as few and as square as can be. */
static void choose_blas_tiles(tiling *job)
{
    while (tile_count(job) < CPU_TASKS) {
        size_t *longer = job->rows >= job->columns ? &job->rows : &job->columns;
        *longer = tn_round_up(tn_divide_up(*longer, 2), CPU_LINE_FLOATS);
    }
}

/* A thread's next tile is most often the next in order. */
static void prefetch_tile(cpu_worker *worker, const tiling *job, cpu_tile tile, cpu_tile next)
{
    const cpu_device *device = worker->device;
    cpu_gemm_args part = part_of(device, &job->product, next);
    cpu_operand left = {part.left, part.rows, part.depth};
    cpu_operand right = {part.right, part.columns, part.depth};
    if (next.row != tile.row && !job->hooks.begin)
        cpu_prefetch_later(&worker->ahead, cpu_region_of(device, &left));
    if (next.column != tile.column && !job->keeps_right)
        cpu_prefetch_later(&worker->ahead, cpu_region_of(device, &right));
    if (job->hooks.prefetch)
        job->hooks.prefetch(worker, job->hooks.state, next);
}

/* A wide tile goes a span of columns at a time, so that a span is still in cache when finished. */
static void multiply_tile(cpu_worker *worker, const void *state, size_t index)
{
    const tiling *job = state;
    const cpu_hooks *hooks = &job->hooks;
    cpu_gemm_args whole = job->product;
    if (job->keeps_right) {
        cpu_operand right = {whole.right, whole.columns, whole.depth};
        if (!worker->kept.data)
            worker->kept = cpu_pack(worker->device, &right, worker->kept_cells);
        whole.right = worker->kept;
    }
    cpu_tile tile = tile_at(job, index), span = tile;
    if (hooks->begin)
        hooks->begin(worker, hooks->state, tile);
    if (index + 1 < tile_count(job))
        prefetch_tile(worker, job, tile, tile_at(job, index + 1));
    size_t end = tile.column + tile.columns;
    for (; span.column < end; span.column += SPAN_COLUMNS) {
        span.columns = tn_min(SPAN_COLUMNS, end - span.column);
        cpu_gemm_args part = part_of(worker->device, &whole, span);
        if (job->uses_blas)
            cpu_blas_gemm(&part);
        else
            cpu_gemm(worker, &part);
        if (hooks->finish)
            hooks->finish(worker, hooks->state, span);
    }
}

/* A small right factor is packed sooner than it could be handed from one core to another. */
static tn_status pack_what_is_shared(cpu_device *device, tiling *job)
{
    cpu_gemm_args *product = &job->product;
    cpu_operand left = {product->left, product->rows, product->depth, .is_left = true};
    cpu_operand right = {product->right, product->columns, product->depth};
    if (cpu_is_integer(product->right))
        return cpu_quantize_shared(device, &left, CPU_PACKED_LEFT, &product->left);
    if (job->columns < product->columns && product->rows > CPU_GEMV_ROWS)
        TN_TRY(cpu_pack_shared(device, &left, CPU_PACKED_LEFT, &product->left));
    if (job->rows >= product->rows || cpu_is_packed(product->right))
        return TN_OK;
    job->keeps_right = cpu_packed_floats(device, &right) <= CPU_KEPT_FLOATS;
    if (job->keeps_right)
        return TN_OK;
    return cpu_pack_shared(device, &right, CPU_PACKED_RIGHT, &product->right);
}

static tiling tiling_of(const cpu_device *device, const cpu_gemm_args *product)
{
    tiling job = {*product, product->rows, product->columns,
                  .uses_blas = cpu_blas_takes(device, product)};
    if (job.uses_blas)
        choose_blas_tiles(&job);
    else
        choose_tiles(&job);
    return job;
}

size_t cpu_tile_rows(const cpu_device *device, const cpu_gemm_args *product)
{
    tiling job = tiling_of(device, product);
    return job.columns >= product->columns ? job.rows : 0;
}

tn_status cpu_gemm_parallel(cpu_device *device, const cpu_gemm_args *product,
                            const cpu_hooks *hooks)
{
    tiling job = tiling_of(device, product);
    if (hooks)
        job.hooks = *hooks;
    if (!job.uses_blas)
        TN_TRY(pack_what_is_shared(device, &job));
    cpu_run(device, multiply_tile, &job, tile_count(&job));
    return TN_OK;
}
