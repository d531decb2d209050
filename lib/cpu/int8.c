/* Packing operands for GEMM in int8: cutting them into pieces, and keeping frozen weights. */
#include "cpu/int8.h"

#include "base/memory.h"

enum {
    WIDENED_BAND = 64, /* lines of an MN-major weight that are widened at once */
    /* Touching new memory costs as much as a few packings, which is all that one prompt needs. */
    PACKINGS_NOT_KEPT = 3,
};
_Static_assert(CPU_INT8_SCRATCH + CPU_INT8_SLICE * WIDENED_BAND <= CPU_SCRATCH_FLOATS, "a piece");

cpu_view cpu_int8_packed_form(const cpu_operand *operand)
{
    cpu_int8_slicing slicing = cpu_int8_slicing_of(operand->depth);
    size_t cells = slicing.cells + 2 * slicing.slices;
    if (operand->is_a && operand->view.layout == CPU_K_MAJOR)
        return (cpu_view){NULL, CPU_INT8_ROWS, cpu_spread_stride(cells)};
    return (cpu_view){NULL, CPU_INT8_PANELS, cells};
}

static size_t packed_floats(const cpu_operand *operand)
{
    return tn_size_product(tn_round_up(operand->lines, CPU_INT8_PANEL),
                           cpu_int8_packed_form(operand).stride);
}

tn_status cpu_int8_reserve(cpu_device *device, const cpu_operand *operand, cpu_buffer buffer,
                           cpu_view *packed)
{
    float *cells;
    TN_TRY(cpu_reserve(device, buffer, packed_floats(operand), &cells));
    *packed = cpu_int8_packed_form(operand);
    packed->data = cells;
    return TN_OK;
}

/* Where a slice goes, for the lines from `line` on. */
static cpu_int8_packing place_of(const cpu_operand *operand, cpu_view packed, size_t line,
                                 size_t slice)
{
    cpu_int8_slicing slicing = cpu_int8_slicing_of(operand->depth);
    size_t first = slice * slicing.slice_cells;
    size_t step = packed.layout == CPU_INT8_PANELS ? CPU_INT8_PANEL : 1;
    float *cells = (float *)packed.data + line * packed.stride;
    return (cpu_int8_packing){
        .cells = cells + first * step,
        .scales = cells + (slicing.cells + 2 * slice) * step,
        .stride = packed.stride,
        .from_stride = operand->view.stride,
        .lines = operand->lines - line,
        .depth = tn_min(4 * slicing.slice_cells, operand->depth - 4 * first),
        .is_a = operand->is_a,
    };
}

void cpu_int8_pack_rows(const cpu_device *device, cpu_operand operand, cpu_view packed)
{
    for (size_t slice = 0, depth = 0; depth < operand.depth; slice++) {
        cpu_int8_packing piece = place_of(&operand, packed, 0, slice);
        piece.from = (const float *)operand.view.data + depth;
        device->isa->int8->pack_rows(&piece);
        depth += piece.depth;
    }
}

typedef struct shared_packing {
    cpu_operand operand;
    const tn_row_block *blocks; /* which hold the numbers, if the operand's view has no data */
    cpu_view packed;
    size_t band; /* lines in a task */
} shared_packing;

static void pack_some_rows(cpu_worker *worker, const void *state, size_t first, size_t end)
{
    const shared_packing *job = state;
    const cpu_device *device = worker->device;
    cpu_view from = cpu_view_from(device, job->operand.view, first, 0);
    cpu_int8_pack_rows(device, (cpu_operand){from, end - first, job->operand.depth},
                       cpu_view_from(device, job->packed, first, 0));
}

/* A tile of a weight, as dense floats. */
static void widen_tile(const cpu_worker *worker, const shared_packing *job, cpu_tile tile,
                       float *to)
{
    const tn_row_block *block = job->blocks;
    for (size_t i = 0, row = tile.row; i < tile.rows; i++, row++, to += tile.columns) {
        for (; row >= block->rows; block++)
            row -= block->rows;
        tn_dtype dtype = block->matrix.dtype;
        const char *from = (const char *)block->matrix.data +
                           tn_dtype_bytes(dtype, row * job->operand.view.stride + tile.column);
        const char *ahead = from + CPU_INT8_PANEL * tn_dtype_bytes(dtype, job->operand.view.stride);
        for (size_t at = 0, end = tn_dtype_bytes(dtype, tile.columns); at < end;
             at += CPU_CACHE_LINE_BYTES)
            __builtin_prefetch(ahead + at, 0, 2);
        if (tn_dtype_is_quantized(dtype))
            worker->device->quantized->types[dtype].widen(to, from, tile.columns);
        else
            worker->kernels->widen(to, from, dtype, tile.columns);
    }
}

/* A piece is one slice of a band of lines. They are numbered in the order of the source. */
static void pack_piece(cpu_worker *worker, const void *state, size_t index)
{
    const shared_packing *job = state;
    const cpu_operand *whole = &job->operand;
    bool is_k_major = whole->view.layout == CPU_K_MAJOR;
    cpu_int8_slicing slicing = cpu_int8_slicing_of(whole->depth);
    size_t bands = tn_divide_up(whole->lines, job->band);
    size_t line = (is_k_major ? index / slicing.slices : index % bands) * job->band;
    size_t slice = is_k_major ? index % slicing.slices : index / bands;
    size_t depth = 4 * slice * slicing.slice_cells;

    cpu_int8_packing piece = place_of(whole, job->packed, line, slice);
    piece.lines = tn_min(piece.lines, job->band);
    piece.scratch = worker->scratch;
    if (whole->view.data) {
        piece.from = cpu_view_from(worker->device, whole->view, line, depth).data;
    } else {
        cpu_tile tile = is_k_major ? (cpu_tile){line, piece.lines, depth, piece.depth}
                                   : (cpu_tile){depth, piece.depth, line, piece.lines};
        widen_tile(worker, job, tile, worker->scratch + CPU_INT8_SCRATCH);
        piece.from = worker->scratch + CPU_INT8_SCRATCH;
        piece.from_stride = tile.columns;
    }
    const cpu_int8_kernels *kernels = worker->device->isa->int8;
    (is_k_major ? kernels->pack_k_major : kernels->pack_mn_major)(&piece);
}

static void pack_on_all_threads(cpu_device *device, shared_packing job)
{
    size_t lines = job.operand.lines, depth = job.operand.depth;
    if (job.packed.layout == CPU_INT8_ROWS) {
        cpu_run_ranges(device, pack_some_rows, &job, lines, cpu_row_step(lines, depth));
        return;
    }
    if (job.operand.view.layout == CPU_K_MAJOR)
        job.band = CPU_INT8_PANEL;
    else
        job.band = job.operand.view.data ? CPU_INT8_BAND : WIDENED_BAND;
    cpu_run(device, pack_piece, &job,
            tn_divide_up(lines, job.band) * cpu_int8_slicing_of(depth).slices);
}

tn_status cpu_int8_pack_shared(cpu_device *device, const cpu_operand *operand, cpu_buffer buffer,
                               cpu_view *packed)
{
    TN_TRY(cpu_int8_reserve(device, operand, buffer, packed));
    pack_on_all_threads(device, (shared_packing){*operand, NULL, *packed});
    return TN_OK;
}

/* Some rows of a weight as B, without data. */
static cpu_operand operand_of(cpu_weight weight, size_t rows, cpu_layout layout)
{
    cpu_view view = {NULL, layout, weight.inputs};
    return layout == CPU_K_MAJOR ? (cpu_operand){view, rows, weight.inputs}
                                 : (cpu_operand){view, weight.inputs, rows};
}

static tn_packed_copy *copy_of(cpu_weight weight, cpu_layout layout)
{
    return layout == CPU_K_MAJOR ? &weight.kept->forward : &weight.kept->backward;
}

/* Backward means training, which will come back for it. */
static bool is_worth_keeping(cpu_weight weight, cpu_layout layout)
{
    return layout == CPU_MN_MAJOR || weight.kept->backward.cells ||
           weight.kept->forward.packings++ >= PACKINGS_NOT_KEPT;
}

tn_status cpu_int8_pack_weight(cpu_device *device, cpu_weight weight, cpu_layout layout,
                               cpu_view *packed)
{
    cpu_operand operand = operand_of(weight, weight.rows, layout);
    if (weight.blocks->rows == weight.rows && weight.blocks->matrix.dtype == TN_F32)
        operand.view.data = weight.blocks->matrix.data;
    *packed = cpu_int8_packed_form(&operand);
    packed->data = weight.kept ? copy_of(weight, layout)->cells : NULL;
    if (packed->data)
        return TN_OK;
    if (weight.kept && is_worth_keeping(weight, layout)) {
        void **cells = &copy_of(weight, layout)->cells;
        TN_TRY(tn_alloc_block(tn_size_product(packed_floats(&operand), sizeof(float)), cells));
        packed->data = *cells;
    } else {
        TN_TRY(cpu_int8_reserve(device, &operand, CPU_PACKED_B, packed));
    }
    pack_on_all_threads(device, (shared_packing){operand, weight.blocks, *packed});
    return TN_OK;
}

cpu_view cpu_int8_section(cpu_weight weight, size_t section, size_t row, cpu_layout layout)
{
    cpu_operand whole = operand_of(weight, section, layout);
    cpu_operand operand = operand_of(weight, tn_min(section, weight.rows - row), layout);
    cpu_view packed = cpu_int8_packed_form(&operand);
    packed.data = (float *)copy_of(weight, layout)->cells + row / section * packed_floats(&whole);
    return packed;
}

tn_status cpu_int8_keep_sections(cpu_device *device, cpu_weight weight, size_t section)
{
    for (cpu_layout layout = CPU_K_MAJOR; layout <= CPU_MN_MAJOR; layout++) {
        void **cells = &copy_of(weight, layout)->cells;
        if (*cells)
            continue;
        cpu_operand whole = operand_of(weight, section, layout);
        size_t floats = tn_size_product(tn_divide_up(weight.rows, section), packed_floats(&whole));
        TN_TRY(tn_alloc_block(tn_size_product(floats, sizeof(float)), cells));
        for (size_t row = 0; row < weight.rows; row += section) {
            tn_row_block block = {weight.blocks->matrix, tn_min(section, weight.rows - row)};
            block.matrix.data = (const char *)block.matrix.data +
                                tn_dtype_bytes(block.matrix.dtype, row * weight.inputs);
            pack_on_all_threads(device,
                                (shared_packing){operand_of(weight, block.rows, layout), &block,
                                                 cpu_int8_section(weight, section, row, layout)});
        }
    }
    return TN_OK;
}
