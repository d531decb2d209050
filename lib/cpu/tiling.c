/* A product on all threads: cutting it into tiles, and packing what several tiles will read. */
#include "cpu/product.h"

typedef struct tiling {
    cpu_product product;
    size_t rows, columns; /* of a tile */
    cpu_finish *finish;
    const void *state;
} tiling;

/* The largest multiple of `grain`, up to `most`, that cuts `length` into `pieces`; or else `grain`.
 */
static size_t cut(size_t length, size_t pieces, size_t grain, size_t most)
{
    return tn_max(grain, tn_min(length / pieces, most) / grain * grain);
}

/* The longer side is cut first. If that gives enough tiles, each part of the larger factor belongs
 * to one tile, which packs it straight into its own cache; only the smaller factor is shared. */
static void choose_tiles(tiling *job)
{
    const cpu_product *product = &job->product;
    size_t rows = product->rows, columns = product->columns;
    /* Whole strips of any micro-kernel, or whole panels. */
    size_t row_grain = product->left.layout == CPU_BY_LINE ? 48 : CPU_PANEL_GRAIN;
    job->rows = rows;
    job->columns = columns;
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

static void multiply_tile(cpu_worker *worker, const void *state, size_t index)
{
    const tiling *job = state;
    const cpu_device *device = worker->device;
    const cpu_product *whole = &job->product;
    size_t across = tn_divide_up(whole->columns, job->columns);
    size_t row = index / across * job->rows, first = index % across * job->columns;
    size_t end = tn_min(first + job->columns, whole->columns);

    cpu_product part = *whole;
    part.rows = tn_min(job->rows, whole->rows - row);
    part.left = cpu_factor_from(device, whole->left, row, 0);
    cpu_operand left = {part.left, part.rows, part.depth, .is_left = true};
    if (end - first > CPU_BLOCK_COLUMNS && part.rows > CPU_FEW_ROWS &&
        cpu_packed_floats(device, &left) <= CPU_SCRATCH_FLOATS)
        part.left = cpu_pack(device, &left, worker->scratch);

    for (size_t column = first; column < end; column += CPU_BLOCK_COLUMNS) {
        part.c = whole->c + row * whole->stride + column;
        part.columns = tn_min(CPU_BLOCK_COLUMNS, end - column);
        part.right = cpu_factor_from(device, whole->right, column, 0);
        cpu_multiply(worker, &part);
        if (job->finish)
            job->finish(worker, job->state, (cpu_tile){row, part.rows, column, part.columns});
    }
}

tn_status cpu_multiply_shared(cpu_device *device, const cpu_product *product, cpu_finish *finish,
                              const void *state)
{
    tiling job = {*product, .finish = finish, .state = state};
    choose_tiles(&job);
    size_t down = tn_divide_up(product->rows, job.rows);
    size_t across = tn_divide_up(product->columns, job.columns);
    cpu_operand left = {product->left, product->rows, product->depth, .is_left = true};
    cpu_operand right = {product->right, product->columns, product->depth};
    if (across > 1 && product->rows > CPU_FEW_ROWS)
        TN_TRY(cpu_pack_shared(device, &left, CPU_PACKED_LEFT, &job.product.left));
    if (down > 1)
        TN_TRY(cpu_pack_shared(device, &right, CPU_PACKED_RIGHT, &job.product.right));
    cpu_run(device, multiply_tile, &job, down * across);
    return TN_OK;
}
