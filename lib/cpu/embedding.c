/* Token and position embeddings. */
#include "cpu/operations.h"

static void read_table(cpu_worker *worker, float *to, tn_matrix table, size_t index, size_t count)
{
    const char *from = (const char *)table.data + tn_dtype_bytes(table.dtype, index);
    if (tn_dtype_is_quantized(table.dtype))
        worker->device->quantized->types[table.dtype].widen(to, from, count);
    else
        worker->kernels->widen(to, from, table.dtype, count);
}

/* to += scale * a row of the table */
static void add_entry(cpu_worker *worker, float *to, tn_matrix table, int32_t id, float scale,
                      size_t width)
{
    for (size_t i = 0; i < width; i += CPU_SCRATCH_FLOATS) {
        size_t count = tn_min(width - i, CPU_SCRATCH_FLOATS);
        read_table(worker, worker->scratch, table, (size_t)id * width + i, count);
        worker->kernels->add_dropped(to + i, worker->scratch, scale, &(cpu_mask){0}, count);
    }
}

static void add_to_rows(cpu_worker *worker, const void *job, size_t first, size_t end)
{
    const tn_embedding_args *args = job;
    for (size_t row = first; row < end; row++)
        add_entry(worker, (float *)args->y + row * args->stride, args->token_table,
                  args->tokens[row], args->scale, args->width);
}

static void forward_rows(cpu_worker *worker, const void *job, size_t first, size_t end)
{
    const tn_embedding_args *args = job;
    size_t width = args->width;
    for (size_t row = first; row < end; row++) {
        float *y = (float *)args->y + row * width;
        read_table(worker, y, args->token_table, (size_t)args->tokens[row] * width, width);
        worker->kernels->scale(y, y, args->scale, 0, width);
        if (args->position_table.data)
            add_entry(worker, y, args->position_table, args->positions[row], 1, width);
        cpu_mask mask = cpu_mask_of(&args->dropout, row, 0, 0);
        worker->kernels->drop(y, &mask, width);
    }
}

tn_status cpu_embedding(tn_device *device, const tn_embedding_args *args)
{
    size_t step = cpu_row_step(args->rows, args->width);
    cpu_run_ranges(cpu_of(device), args->stride ? add_to_rows : forward_rows, args, args->rows,
                   step);
    return TN_OK;
}

/* The gradient of one of the two tables. */
typedef struct scatter {
    const tn_embedding_args *args;
    const float *dy;
    tn_gradient table;
    size_t entries;
    const int32_t *ids, *order; /* each row's entry in the table; the rows sorted by it */
    float scale;
} scatter;

/* The first index in the order, from `index` on, where a new entry begins. */
static size_t next_entry(const scatter *job, size_t index)
{
    while (index > 0 && index < job->args->rows &&
           job->ids[job->order[index]] == job->ids[job->order[index - 1]])
        index++;
    return index;
}

/* A task takes the entries that begin in its range, and follows the last one to its end. */
static void scatter_rows(cpu_worker *worker, const void *state, size_t first, size_t end)
{
    const scatter *job = state;
    size_t width = job->args->width, stop = next_entry(job, end);
    size_t stride = job->args->stride ? job->args->stride : width;
    for (size_t index = next_entry(job, first); index < stop; index++) {
        size_t row = (size_t)job->order[index];
        float *entry = (float *)job->table.data + (size_t)job->ids[row] * width;
        cpu_mask mask = cpu_mask_of(&job->args->dropout, row, 0, 0);
        worker->kernels->add_dropped(entry, job->dy + row * stride, job->scale, &mask, width);
    }
}

static tn_status scatter_table(tn_device *device, const scatter *job)
{
    size_t rows = job->args->rows, width = job->args->width;
    if (!job->table.data)
        return TN_OK;
    if (!job->table.accumulate)
        TN_TRY(cpu_zero(device, job->table.data, job->entries * width * sizeof(float)));
    cpu_run_ranges(cpu_of(device), scatter_rows, job, rows, cpu_row_step(rows, width));
    return TN_OK;
}

/* An entry's gradient is the sum over the rows that used it:
 *
 *     dtoken_table[t] = scale * sum of dropout(dy[r]) where tokens[r] = t
 *     dposition_table[p] = sum of dropout(dy[r]) where positions[r] = p */
tn_status cpu_embedding_backward(tn_device *device, const tn_embedding_args *args,
                                 const tn_embedding_gradients *gradients)
{
    scatter tokens = {.args = args,
                      .dy = gradients->y,
                      .table = gradients->token_table,
                      .entries = args->vocabulary,
                      .ids = args->tokens,
                      .order = gradients->token_order,
                      .scale = args->scale};
    scatter positions = {.args = args,
                         .dy = gradients->y,
                         .table = gradients->position_table,
                         .entries = args->context,
                         .ids = args->positions,
                         .order = gradients->position_order,
                         .scale = 1};
    TN_TRY(scatter_table(device, &tokens));
    return scatter_table(device, &positions);
}
