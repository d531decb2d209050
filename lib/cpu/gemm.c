/* A product on one thread: Goto's blocking around the micro-kernel of vector/microkernel.h. */
#include "cpu/gemm.h"

#include "cpu/quantized.h"

cpu_factor cpu_factor_from(const cpu_device *device, cpu_factor factor, size_t line, size_t depth)
{
    const cpu_gemm_kernels *multiplier = device->multiplier;
    size_t index = line * factor.stride, size = sizeof(float);
    switch (factor.layout) {
    case CPU_BY_LINE:
        index = tn_dtype_bytes(factor.dtype, index + depth);
        size = 1;
        break;
    case CPU_BY_DEPTH:
        index = tn_dtype_bytes(factor.dtype, depth * factor.stride + line);
        size = 1;
        break;
    case CPU_CELLS:
        index += depth / multiplier->cell_depth;
        break;
    case CPU_PANELS:
        index += depth / multiplier->cell_depth * multiplier->panel_lines;
        break;
    }
    factor.data = (const char *)factor.data + index * size;
    return factor;
}

cpu_region cpu_region_of(const cpu_device *device, const cpu_operand *operand)
{
    const cpu_gemm_kernels *multiplier = device->multiplier;
    cpu_factor factor = operand->factor;
    size_t lines = operand->lines, cells = tn_divide_up(operand->depth, multiplier->cell_depth);
    size_t size = sizeof(float), stride = tn_dtype_bytes(factor.dtype, factor.stride);
    switch (factor.layout) {
    case CPU_BY_LINE:
        return (cpu_region){factor.data, lines, tn_dtype_bytes(factor.dtype, operand->depth),
                            stride};
    case CPU_BY_DEPTH:
        return (cpu_region){factor.data, operand->depth, tn_dtype_bytes(factor.dtype, lines),
                            stride};
    case CPU_PANELS:
        lines = tn_divide_up(lines, multiplier->panel_lines);
        size *= multiplier->panel_lines;
        break;
    case CPU_CELLS:
        break;
    }
    return (cpu_region){factor.data, lines, cells * size, factor.stride * size};
}

/* The micro-kernel takes the left factor's cells one by one, so they keep the order that they came
 * in. Floats by line are cells already, and floats by depth will do if their rows are spread. */
static cpu_factor packed_form(const cpu_device *device, const cpu_operand *operand,
                              const float *cells)
{
    cpu_factor factor = operand->factor;
    if (cpu_is_packed(factor))
        return factor;
    size_t count = tn_divide_up(operand->depth, device->multiplier->cell_depth);
    if (operand->is_left && factor.layout == CPU_BY_DEPTH && !device->round &&
        factor.stride == cpu_spread_stride(factor.stride))
        return factor;
    if (!operand->is_left || factor.layout == CPU_BY_DEPTH)
        return (cpu_factor){cells, CPU_PANELS, count};
    if (!device->round)
        return (cpu_factor){factor.data, CPU_CELLS, factor.stride};
    return (cpu_factor){cells, CPU_CELLS, cpu_spread_stride(count)};
}

size_t cpu_packed_floats(const cpu_device *device, const cpu_operand *operand)
{
    cpu_factor packed = packed_form(device, operand, NULL);
    return packed.data ? 0 : tn_round_up(operand->lines, CPU_PANEL_GRAIN) * packed.stride;
}

/* Quantized weights by depth, as backward reads them, are widened a small tile at a time. */
static void widen_and_pack(const cpu_device *device, const cpu_operand *operand, cpu_factor packed)
{
    const cpu_type_kernels *type = &device->quantized->types[operand->factor.dtype];
    float wide[CPU_PANEL_GRAIN][CPU_BLOCK_COLUMNS];
    for (size_t k = 0; k < operand->depth; k += CPU_PANEL_GRAIN) {
        for (size_t line = 0; line < operand->lines; line += CPU_BLOCK_COLUMNS) {
            cpu_packing tile = {(float *)cpu_factor_from(device, packed, line, k).data,
                                packed.stride,
                                {wide, CPU_BY_DEPTH, CPU_BLOCK_COLUMNS},
                                tn_min(CPU_BLOCK_COLUMNS, operand->lines - line),
                                tn_min(CPU_PANEL_GRAIN, operand->depth - k),
                                device->round};
            for (size_t i = 0; i < tile.depth; i++)
                type->widen(wide[i], cpu_factor_from(device, operand->factor, line, k + i).data,
                            tile.lines);
            device->multiplier->pack_panels(&tile);
        }
    }
}

void cpu_pack_into(const cpu_device *device, const cpu_operand *operand, cpu_factor packed)
{
    cpu_packing packing = {(float *)packed.data, packed.stride,  operand->factor,
                           operand->lines,       operand->depth, device->round};
    if (packed.layout == CPU_CELLS)
        device->multiplier->pack_cells(&packing);
    else if (tn_dtype_is_quantized(operand->factor.dtype))
        widen_and_pack(device, operand, packed);
    else
        device->multiplier->pack_panels(&packing);
}

cpu_factor cpu_pack(const cpu_device *device, const cpu_operand *operand, float *cells)
{
    cpu_factor packed = packed_form(device, operand, cells);
    if (packed.data != operand->factor.data)
        cpu_pack_into(device, operand, packed);
    return packed;
}

/* A factor being packed by all threads, a piece to each task. */
typedef struct shared_packing {
    const cpu_operand *operand;
    cpu_factor packed;
    size_t lines, depth; /* of a piece */
} shared_packing;

static void pack_piece(cpu_worker *worker, const void *state, size_t index)
{
    const shared_packing *job = state;
    const cpu_operand *whole = job->operand;
    size_t across = tn_divide_up(whole->lines, job->lines);
    size_t line = index % across * job->lines, depth = index / across * job->depth;
    cpu_operand piece = {cpu_factor_from(worker->device, whole->factor, line, depth),
                         tn_min(job->lines, whole->lines - line),
                         tn_min(job->depth, whole->depth - depth)};
    cpu_pack_into(worker->device, &piece,
                  cpu_factor_from(worker->device, job->packed, line, depth));
}

tn_status cpu_reserve_packed(cpu_device *device, const cpu_operand *operand, cpu_buffer buffer,
                             cpu_factor *packed)
{
    float *cells;
    TN_TRY(cpu_reserve(device, buffer, cpu_packed_floats(device, operand), &cells));
    *packed = packed_form(device, operand, cells);
    return TN_OK;
}

tn_status cpu_pack_shared(cpu_device *device, const cpu_operand *operand, cpu_buffer buffer,
                          cpu_factor *packed)
{
    /* A piece is a band of the source's rows. */
    shared_packing job = {operand, .lines = operand->lines, .depth = operand->depth};
    TN_TRY(cpu_reserve_packed(device, operand, buffer, &job.packed));
    if (operand->factor.layout == CPU_BY_LINE)
        job.lines = CPU_PANEL_GRAIN;
    else
        job.depth = CPU_PANEL_GRAIN;
    if (job.packed.data != operand->factor.data)
        cpu_run(device, pack_piece, &job,
                tn_divide_up(operand->lines, job.lines) * tn_divide_up(operand->depth, job.depth));
    *packed = job.packed;
    return TN_OK;
}

/* A product whose right factor is one block. */
static void multiply_block(cpu_worker *worker, const cpu_gemm_args *product)
{
    const cpu_device *device = worker->device;
    cpu_gemm_args block = *product;
    cpu_operand right = {product->right, product->columns, product->depth};
    block.right = cpu_pack(device, &right, worker->right);
    for (size_t row = 0; row < product->rows; row += CPU_BLOCK_ROWS) {
        block.c = product->c + row * product->stride;
        block.rows = tn_min(CPU_BLOCK_ROWS, product->rows - row);
        cpu_operand left = {cpu_factor_from(device, product->left, row, 0), block.rows, block.depth,
                            .is_left = true};
        block.left = cpu_pack(device, &left, worker->left);
        device->multiplier->multiply(&block, &worker->ahead);
    }
}

/* A product one block deep. A left factor that is one block is packed once for all columns. */
static void multiply_slice(cpu_worker *worker, const cpu_gemm_args *product)
{
    cpu_gemm_args block = *product;
    cpu_operand left = {product->left, product->rows, product->depth, .is_left = true};
    if (product->rows <= CPU_BLOCK_ROWS)
        block.left = cpu_pack(worker->device, &left, worker->left);
    for (size_t column = 0; column < product->columns; column += CPU_BLOCK_COLUMNS) {
        block.c = product->c + column;
        block.columns = tn_min(CPU_BLOCK_COLUMNS, product->columns - column);
        block.right = cpu_factor_from(worker->device, product->right, column, 0);
        multiply_block(worker, &block);
    }
}

/* A product of a few rows, whose right factor is numbers by line. */
static void stream_slice(cpu_worker *worker, const cpu_gemm_args *product)
{
    const cpu_device *device = worker->device;
    cpu_gemm_args packed = *product;
    cpu_operand left = {product->left, product->rows, product->depth, .is_left = true};
    packed.left = cpu_pack(device, &left, worker->left);
    device->multiplier->gemv(&packed, device->round);
}

/* The slices are of equal depth, so that none is a thin remainder. */
void cpu_gemm_slices(cpu_worker *worker, const cpu_gemm_args *product, size_t most_depth,
                     void (*multiply)(cpu_worker *, const cpu_gemm_args *))
{
    size_t slices = tn_divide_up(product->depth, most_depth);
    size_t step = tn_round_up(tn_divide_up(product->depth, slices), CPU_PANEL_GRAIN);
    cpu_gemm_args slice = *product;
    for (size_t depth = 0; depth < product->depth; depth += step) {
        slice.left = cpu_factor_from(worker->device, product->left, 0, depth);
        slice.right = cpu_factor_from(worker->device, product->right, 0, depth);
        slice.depth = tn_min(step, product->depth - depth);
        multiply(worker, &slice);
        slice.accumulate = true;
    }
}

void cpu_gemm(cpu_worker *worker, const cpu_gemm_args *product)
{
    const cpu_device *device = worker->device;
    size_t cell_depth = device->multiplier->cell_depth;
    if (cpu_is_integer(product->right)) {
        cpu_quantized_gemm(worker, product);
    } else if (product->rows > CPU_GEMV_ROWS || product->left.layout != CPU_BY_LINE ||
               cpu_is_packed(product->right) || tn_dtype_is_quantized(product->right.dtype)) {
        cpu_gemm_slices(worker, product, CPU_BLOCK_CELLS * cell_depth, multiply_slice);
    } else if (product->right.layout == CPU_BY_LINE) {
        /* As deep as the worker can hold the rows, so that lines are read whole if possible. */
        size_t cells = CPU_BLOCK_ROWS / product->rows * CPU_BLOCK_CELLS;
        cpu_gemm_slices(worker, product, cells * cell_depth, stream_slice);
    } else {
        worker->kernels->gemv_transposed(product, device->round);
    }
}
