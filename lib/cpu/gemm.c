/* GEMM on one thread: packing, and Goto's blocking around the micro-kernel of
 * vector/microkernel.h. */
#include "cpu/gemm.h"

#include "cpu/quantized.h"

cpu_view cpu_view_from(const cpu_device *device, cpu_view view, size_t line, size_t depth)
{
    const cpu_gemm_kernels *gemm_kernels = device->gemm_kernels;
    size_t index = line * view.stride, size = sizeof(float);
    switch (view.layout) {
    case CPU_K_MAJOR:
        index = tn_dtype_bytes(view.dtype, index + depth);
        size = 1;
        break;
    case CPU_MN_MAJOR:
        index = tn_dtype_bytes(view.dtype, depth * view.stride + line);
        size = 1;
        break;
    case CPU_CELLS:
        index += depth / gemm_kernels->cell_depth;
        break;
    case CPU_PANELS:
        index += depth / gemm_kernels->cell_depth * gemm_kernels->panel_lines;
        break;
    case CPU_INT8_ROWS:
    case CPU_INT8_PANELS:
        break;
    }
    view.data = (const char *)view.data + index * size;
    return view;
}

cpu_region cpu_region_of(const cpu_device *device, const cpu_operand *operand)
{
    const cpu_gemm_kernels *gemm_kernels = device->gemm_kernels;
    cpu_view view = operand->view;
    size_t lines = operand->lines, cells = tn_divide_up(operand->depth, gemm_kernels->cell_depth);
    size_t size = sizeof(float), stride = tn_dtype_bytes(view.dtype, view.stride);
    switch (view.layout) {
    case CPU_K_MAJOR:
        return (cpu_region){view.data, lines, tn_dtype_bytes(view.dtype, operand->depth), stride};
    case CPU_MN_MAJOR:
        return (cpu_region){view.data, operand->depth, tn_dtype_bytes(view.dtype, lines), stride};
    case CPU_PANELS:
        lines = tn_divide_up(lines, gemm_kernels->panel_lines);
        size *= gemm_kernels->panel_lines;
        break;
    case CPU_CELLS:
        break;
    case CPU_INT8_ROWS:
    case CPU_INT8_PANELS:
        return (cpu_region){view.data, 1, lines * view.stride * size};
    }
    return (cpu_region){view.data, lines, cells * size, view.stride * size};
}

/* The micro-kernel broadcasts A's cells one by one, so they keep the order that they came in.
 * K-major floats are cells already, and MN-major floats will do if their stride is spread. */
static cpu_view packed_form(const cpu_device *device, const cpu_operand *operand,
                            const float *cells)
{
    cpu_view view = operand->view;
    if (cpu_is_packed(view))
        return view;
    size_t count = tn_divide_up(operand->depth, device->gemm_kernels->cell_depth);
    if (operand->is_a && view.layout == CPU_MN_MAJOR && !device->is_bf16 &&
        view.stride == cpu_spread_stride(view.stride))
        return view;
    if (!operand->is_a || view.layout == CPU_MN_MAJOR)
        return (cpu_view){cells, CPU_PANELS, count};
    if (!device->is_bf16)
        return (cpu_view){view.data, CPU_CELLS, view.stride};
    return (cpu_view){cells, CPU_CELLS, cpu_spread_stride(count)};
}

size_t cpu_packed_floats(const cpu_device *device, const cpu_operand *operand)
{
    cpu_view packed = packed_form(device, operand, NULL);
    return packed.data ? 0 : tn_round_up(operand->lines, CPU_PANEL_GRAIN) * packed.stride;
}

/* MN-major quantized weights, as backward reads them, are widened a small tile at a time. */
static void widen_and_pack(const cpu_device *device, const cpu_operand *operand, cpu_view packed)
{
    const cpu_type_kernels *type = &device->quantized->types[operand->view.dtype];
    float wide[CPU_PANEL_GRAIN][CPU_BLOCK_N];
    for (size_t k = 0; k < operand->depth; k += CPU_PANEL_GRAIN) {
        for (size_t line = 0; line < operand->lines; line += CPU_BLOCK_N) {
            cpu_packing tile = {(float *)cpu_view_from(device, packed, line, k).data,
                                packed.stride,
                                {wide, CPU_MN_MAJOR, CPU_BLOCK_N},
                                tn_min(CPU_BLOCK_N, operand->lines - line),
                                tn_min(CPU_PANEL_GRAIN, operand->depth - k),
                                device->is_bf16};
            for (size_t i = 0; i < tile.depth; i++)
                type->widen(wide[i], cpu_view_from(device, operand->view, line, k + i).data,
                            tile.lines);
            device->gemm_kernels->pack_panels(&tile);
        }
    }
}

void cpu_pack_into(const cpu_device *device, const cpu_operand *operand, cpu_view packed)
{
    cpu_packing packing = {(float *)packed.data, packed.stride,  operand->view,
                           operand->lines,       operand->depth, device->is_bf16};
    if (packed.layout == CPU_CELLS)
        device->gemm_kernels->pack_cells(&packing);
    else if (tn_dtype_is_quantized(operand->view.dtype))
        widen_and_pack(device, operand, packed);
    else
        device->gemm_kernels->pack_panels(&packing);
}

cpu_view cpu_pack(const cpu_device *device, const cpu_operand *operand, float *cells)
{
    cpu_view packed = packed_form(device, operand, cells);
    if (packed.data != operand->view.data)
        cpu_pack_into(device, operand, packed);
    return packed;
}

/* An operand being packed by all threads, one piece per task. */
typedef struct shared_packing {
    const cpu_operand *operand;
    cpu_view packed;
    size_t lines, depth; /* of a piece */
} shared_packing;

static void pack_piece(cpu_worker *worker, const void *state, size_t index)
{
    const shared_packing *job = state;
    const cpu_operand *whole = job->operand;
    size_t across = tn_divide_up(whole->lines, job->lines);
    size_t line = index % across * job->lines, depth = index / across * job->depth;
    cpu_operand piece = {cpu_view_from(worker->device, whole->view, line, depth),
                         tn_min(job->lines, whole->lines - line),
                         tn_min(job->depth, whole->depth - depth)};
    cpu_pack_into(worker->device, &piece, cpu_view_from(worker->device, job->packed, line, depth));
}

tn_status cpu_reserve_packed(cpu_device *device, const cpu_operand *operand, cpu_buffer buffer,
                             cpu_view *packed)
{
    float *cells;
    TN_TRY(cpu_reserve(device, buffer, cpu_packed_floats(device, operand), &cells));
    *packed = packed_form(device, operand, cells);
    return TN_OK;
}

tn_status cpu_pack_shared(cpu_device *device, const cpu_operand *operand, cpu_buffer buffer,
                          cpu_view *packed)
{
    /* A piece is a band of the source's rows. */
    shared_packing job = {operand, .lines = operand->lines, .depth = operand->depth};
    TN_TRY(cpu_reserve_packed(device, operand, buffer, &job.packed));
    if (operand->view.layout == CPU_K_MAJOR)
        job.lines = CPU_PANEL_GRAIN;
    else
        job.depth = CPU_PANEL_GRAIN;
    if (job.packed.data != operand->view.data)
        cpu_run(device, pack_piece, &job,
                tn_divide_up(operand->lines, job.lines) * tn_divide_up(operand->depth, job.depth));
    *packed = job.packed;
    return TN_OK;
}

/* A GEMM whose B is one block. */
static void multiply_block(cpu_worker *worker, const cpu_gemm_args *gemm)
{
    const cpu_device *device = worker->device;
    cpu_gemm_args block = *gemm;
    cpu_operand b = {gemm->b, gemm->n, gemm->k};
    block.b = cpu_pack(device, &b, worker->packed_b);
    for (size_t row = 0; row < gemm->m; row += CPU_BLOCK_M) {
        block.c = gemm->c + row * gemm->stride;
        block.m = tn_min(CPU_BLOCK_M, gemm->m - row);
        cpu_operand a = {cpu_view_from(device, gemm->a, row, 0), block.m, block.k, .is_a = true};
        block.a = cpu_pack(device, &a, worker->packed_a);
        device->gemm_kernels->macrokernel(&block, &worker->prefetcher);
    }
}

/* A GEMM whose K fits one block. If A is one block too, it is packed once for all columns. */
static void multiply_slice(cpu_worker *worker, const cpu_gemm_args *gemm)
{
    cpu_gemm_args block = *gemm;
    cpu_operand a = {gemm->a, gemm->m, gemm->k, .is_a = true};
    if (gemm->m <= CPU_BLOCK_M)
        block.a = cpu_pack(worker->device, &a, worker->packed_a);
    for (size_t column = 0; column < gemm->n; column += CPU_BLOCK_N) {
        block.c = gemm->c + column;
        block.n = tn_min(CPU_BLOCK_N, gemm->n - column);
        block.b = cpu_view_from(worker->device, gemm->b, column, 0);
        multiply_block(worker, &block);
    }
}

/* A GEMV: A is a few rows, and B is K-major numbers. */
static void gemv_slice(cpu_worker *worker, const cpu_gemm_args *gemm)
{
    const cpu_device *device = worker->device;
    cpu_gemm_args packed = *gemm;
    cpu_operand a = {gemm->a, gemm->m, gemm->k, .is_a = true};
    packed.a = cpu_pack(device, &a, worker->packed_a);
    device->gemm_kernels->gemv(&packed, device->is_bf16);
}

/* The slices of K are equal, so that none is a thin remainder. */
void cpu_gemm_slices(cpu_worker *worker, const cpu_gemm_args *gemm, size_t max_k,
                     void (*multiply)(cpu_worker *, const cpu_gemm_args *))
{
    size_t slices = tn_divide_up(gemm->k, max_k);
    size_t step = tn_round_up(tn_divide_up(gemm->k, slices), CPU_PANEL_GRAIN);
    cpu_gemm_args slice = *gemm;
    for (size_t depth = 0; depth < gemm->k; depth += step) {
        slice.a = cpu_view_from(worker->device, gemm->a, 0, depth);
        slice.b = cpu_view_from(worker->device, gemm->b, 0, depth);
        slice.k = tn_min(step, gemm->k - depth);
        multiply(worker, &slice);
        slice.accumulate = true;
    }
}

void cpu_gemm(cpu_worker *worker, const cpu_gemm_args *gemm)
{
    const cpu_device *device = worker->device;
    size_t cell_depth = device->gemm_kernels->cell_depth;
    if (gemm->b.layout == CPU_INT8_PANELS) {
        device->isa->int8->macrokernel(gemm, &worker->prefetcher);
    } else if (cpu_is_integer(gemm->b)) {
        cpu_quantized_gemm(worker, gemm);
    } else if (gemm->m > CPU_GEMV_ROWS || gemm->a.layout != CPU_K_MAJOR || cpu_is_packed(gemm->b) ||
               tn_dtype_is_quantized(gemm->b.dtype)) {
        cpu_gemm_slices(worker, gemm, CPU_BLOCK_CELLS * cell_depth, multiply_slice);
    } else if (gemm->b.layout == CPU_K_MAJOR) {
        /* As much of K as the worker can hold of A, so that B's lines are read whole if
         * possible. */
        size_t cells = CPU_BLOCK_M / gemm->m * CPU_BLOCK_CELLS;
        cpu_gemm_slices(worker, gemm, cells * cell_depth, gemv_slice);
    } else {
        worker->kernels->gemv_transposed(gemm, device->is_bf16);
    }
}
