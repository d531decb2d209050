/* A source's weights: rows of them as floats, and all of them as a model's values.
 *
 * A row block is given to the model where it lies, unless it is transposed or of a widened type. */
#include "checkpoint/source.h"

#include "base/hash.h"
#include "base/memory.h"
#include "checkpoint/adapter.h"

enum {
    BAND_ROWS = 32 /* a cache line or two of each row of a transposed matrix */
};

typedef struct stored_block {
    tn_row_block block;
    size_t columns;
    const widened_type *widened;
    bool is_transposed;
} stored_block;

static stored_block block_at(const tn_source *source, size_t index, size_t block)
{
    const tn_parameter *parameter = &source->model->parameters[index];
    return (stored_block){parameter->value.blocks[block], tn_parameter_row_size(parameter),
                          source->widened[index][block],
                          source->transposed && parameter->group == TN_GROUP_MATRIX};
}

/* At most BAND_ROWS rows. */
static void read_band(const stored_block *from, tn_range rows, float *to)
{
    const char *data = from->block.matrix.data;
    tn_dtype dtype = from->block.matrix.dtype;
    size_t first = rows.start * from->columns, count = rows.count * from->columns;
    if (from->widened) {
        const widened_type *type = from->widened;
        const uint8_t *block = (const uint8_t *)data + first / type->block_size * type->block_bytes;
        for (size_t i = 0; i < count; i += type->block_size, block += type->block_bytes)
            type->widen_block(to + i, block);
    } else if (from->is_transposed) {
        for (size_t j = 0; j < from->columns; j++) {
            float column[BAND_ROWS];
            tn_dtypes[dtype].widen(column,
                                   data + tn_dtype_bytes(dtype, j * from->block.rows + rows.start),
                                   rows.count);
            for (size_t i = 0; i < rows.count; i++)
                to[i * from->columns + j] = column[i];
        }
    } else {
        tn_convert(to, TN_F32, data + tn_dtype_bytes(dtype, first), dtype, count);
    }
}

/* Leaves *row counting from the start of the block. */
static stored_block block_with_row(const tn_source *source, size_t index, size_t *row)
{
    const tn_row_block *blocks = source->model->parameters[index].value.blocks;
    size_t block = 0;
    for (; *row >= blocks[block].rows; block++)
        *row -= blocks[block].rows;
    return block_at(source, index, block);
}

void source_read_row(const tn_source *source, size_t index, size_t row, float *values)
{
    size_t own_row = row;
    stored_block from = block_with_row(source, index, &own_row);
    read_band(&from, (tn_range){own_row, 1}, values);
    if (source->adapter)
        adapter_merge_row(source->adapter, index, row, values);
}

const void *source_find_row(const tn_source *source, size_t index, size_t row, tn_dtype dtype)
{
    stored_block from = block_with_row(source, index, &row);
    bool is_adapted = tn_source_adapted_model(source)->parameters[index].lora.count > 0;
    if (is_adapted || from.widened || from.is_transposed || from.block.matrix.dtype != dtype)
        return NULL;
    return (const char *)from.block.matrix.data + row * tn_dtype_bytes(dtype, from.columns);
}

/* The source keeps the copy. */
static tn_status copy_block(tn_source *source, const stored_block *from, tn_matrix *copy)
{
    size_t rows = from->block.rows, row_bytes = tn_dtype_bytes(copy->dtype, from->columns);
    TN_FREED float *band = NULL;
    void *memory;
    TN_TRY(TN_ALLOC(band, BAND_ROWS * from->columns));
    TN_TRY(TN_RESERVE(source->copies, source->copy_capacity, source->copy_count + 1));
    TN_TRY(tn_alloc_block(rows * row_bytes, &memory));
    copy->data = source->copies[source->copy_count++] = memory;
    for (size_t row = 0; row < rows; row += BAND_ROWS) {
        size_t count = tn_min(BAND_ROWS, rows - row);
        read_band(from, (tn_range){row, count}, band);
        tn_dtypes[copy->dtype].quantize((char *)memory + row * row_bytes, band, NULL,
                                        count * from->columns);
    }
    return TN_OK;
}

static bool lies_in_files(const tn_source *source, const tn_value *value)
{
    bool is_found = true;
    for (size_t i = 0; is_found && i < TN_ROW_BLOCKS && value->blocks[i].rows > 0; i++) {
        is_found = false;
        for (size_t j = 0; j < source->mapped_count; j++) {
            const tn_mapping *file = source->mapped[j].mapping;
            is_found |=
                (uintptr_t)value->blocks[i].matrix.data - (uintptr_t)file->data < file->size;
        }
    }
    return is_found;
}

/* What the model will convert again is given in fp32, so that it is not rounded twice. */
static tn_status load_parameter(tn_source *source, size_t index, tn_model *model)
{
    tn_parameter *parameter = &model->parameters[index];
    tn_value value = source->model->parameters[index].value;
    bool may_stay = !parameter->trains && model->device->is_host;
    size_t kept = source->copy_count;
    for (size_t i = 0; i < TN_ROW_BLOCKS && value.blocks[i].rows > 0; i++) {
        stored_block from = block_at(source, index, i);
        if (!from.widened && !from.is_transposed)
            continue;
        bool stays_quantized = !parameter->trains && tn_dtype_is_quantized(from.block.matrix.dtype);
        if (!may_stay && !stays_quantized)
            value.blocks[i].matrix.dtype = TN_F32;
        TN_TRY(copy_block(source, &from, &value.blocks[i].matrix));
    }
    TN_TRY(tn_model_set(model, parameter, value));
    if (may_stay) {
        parameter->is_mapped = lies_in_files(source, &parameter->value);
        model->files = source->mapped;
        model->file_count = source->mapped_count;
    }
    while (!may_stay && source->copy_count > kept)
        free(source->copies[--source->copy_count]);
    return TN_OK;
}

tn_status tn_source_load_weights(tn_source *source, tn_model *model)
{
    TN_TRY(source_check_files(source));
    for (size_t i = 0; i < source->model->parameter_count; i++)
        TN_TRY(load_parameter(source, i, model));
    if (source->adapter)
        TN_TRY(adapter_load_weights(source->adapter, model));
    return source_check_files(source);
}

tn_status tn_source_load_model(tn_source *source, tn_device *device, tn_model **result)
{
    TN_OWNED(tn_model) *model = NULL;
    TN_TRY(tn_model_create(&source->model->config, &model));
    TN_TRY(tn_model_adapt(model, tn_source_lora(source)));
    tn_model_freeze(model, "*");
    TN_TRY(tn_model_place(model, device));
    TN_TRY(tn_source_load_weights(source, model));
    *result = TN_TAKE(model);
    return TN_OK;
}

uint64_t tn_source_digest(const tn_source *source)
{
    uint64_t digest = 0;
    for (size_t i = 0; i < source->model->parameter_count; i++) {
        for (size_t j = 0; j < TN_ROW_BLOCKS; j++) {
            stored_block from = block_at(source, i, j);
            size_t count = from.block.rows * from.columns;
            size_t bytes = from.widened
                               ? count / from.widened->block_size * from.widened->block_bytes
                               : tn_dtype_bytes(from.block.matrix.dtype, count);
            if (count > 0)
                digest = tn_split_mix(digest ^ tn_crc32(0, from.block.matrix.data, bytes));
        }
    }
    return digest;
}

/* A checkpoint ends with the checksums of all its tensors. Other formats have none, so the first
 * row of each block stands for it. */
tn_status tn_source_fingerprint(const tn_source *source, uint32_t *fingerprint)
{
    const tn_adapter *adapter = source->adapter;
    *fingerprint =
        adapter ? tn_crc32(0, adapter->weights, adapter->model->flat_size * sizeof(float)) : 0;
    if (source->checkpoint) {
        const tn_mapping *file = &tn_checkpoint_file(source->checkpoint)->file;
        size_t size = tn_min(file->size, 1 << 16);
        *fingerprint = tn_crc32(*fingerprint, file->data + file->size - size, size);
        return TN_OK;
    }
    for (size_t i = 0; i < source->model->parameter_count; i++) {
        const tn_parameter *parameter = &source->model->parameters[i];
        size_t columns = tn_parameter_row_size(parameter);
        TN_FREED float *row = NULL;
        TN_TRY(TN_ALLOC(row, columns));
        for (size_t j = 0; j < TN_ROW_BLOCKS && parameter->value.blocks[j].rows > 0; j++) {
            stored_block from = block_at(source, i, j);
            read_band(&from, (tn_range){0, 1}, row);
            *fingerprint = tn_crc32(*fingerprint, row, columns * sizeof *row);
        }
    }
    return TN_OK;
}
