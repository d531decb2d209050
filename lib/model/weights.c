/* Giving a model's parameters memory on a device, and values. */
#include "model/weights.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/pool.h"
#include "base/random.h"
#include "model/positions.h"

#include <math.h>
#include <string.h>

enum {
    CHUNK = 1 << 18, /* elements converted or generated at a time */
    DRAWS_PER_TASK = 1 << 12,
    FEWEST_POSITIONS = 256,
    BLOCK_ALIGNMENT = 256, /* of a row block, in bytes */
};

/* The type in which operations read a parameter that has been copied to the device. */
static tn_dtype working_type(const tn_device *device, const tn_parameter *parameter)
{
    return parameter->group == TN_GROUP_VECTOR ? TN_F32 : device->weight_type;
}

/* Likewise for row block i of a frozen parameter's value. A quantized one keeps its type, unless it
 * must be joined to others: only a linear layer's weight can be in several blocks. */
static tn_dtype frozen_type(const tn_device *device, const tn_parameter *parameter,
                            const tn_value *value, size_t i)
{
    tn_dtype dtype = value->blocks[i].matrix.dtype;
    bool can_stay = parameter->group == TN_GROUP_MATRIX ||
                    (parameter->group != TN_GROUP_VECTOR && value->blocks[1].rows == 0);
    return can_stay && tn_dtype_is_quantized(dtype) ? dtype : working_type(device, parameter);
}

static size_t frozen_bytes(const tn_device *device, const tn_parameter *parameter, tn_value value)
{
    size_t bytes = 0;
    for (size_t i = 0; i < TN_ROW_BLOCKS && value.blocks[i].rows > 0; i++)
        bytes = tn_round_up(bytes, BLOCK_ALIGNMENT) +
                tn_dtype_bytes(frozen_type(device, parameter, &value, i),
                               value.blocks[i].rows * tn_parameter_row_size(parameter));
    return bytes;
}

size_t tn_model_training_bytes(const tn_model *model, const tn_model *base, const tn_device *device)
{
    size_t per_weight = 2 * sizeof(float) + (device->weight_type == TN_F32 ? 0 : sizeof(uint16_t));
    size_t bytes = tn_size_product(model->flat_size, per_weight);
    for (size_t i = 0; i < model->parameter_count && !device->is_host; i++) {
        const tn_parameter *parameter = &model->parameters[i];
        if (parameter->trains)
            continue;
        tn_value value = base && i < base->parameter_count
                             ? base->parameters[i].value
                             : tn_whole_value(parameter, (tn_matrix){0});
        bytes = tn_size_sum(bytes, frozen_bytes(device, parameter, value));
    }
    return bytes;
}

static size_t position_rows(const tn_model *model, size_t tokens)
{
    size_t rows = FEWEST_POSITIONS;
    while (rows < tokens && rows < model->config.context)
        rows *= 2;
    return tn_min(rows, model->config.context);
}

size_t tn_model_position_bytes(const tn_model *model, size_t tokens)
{
    size_t columns = 0;
    for (size_t i = 0; i < TN_POSITION_TABLES; i++)
        columns += model->position_tables[i].columns;
    return position_rows(model, tokens) * columns * sizeof(float);
}

static tn_status replace_position_table(tn_model *model, size_t which, size_t rows)
{
    const tn_config *config = &model->config;
    tn_device *device = model->device;
    tn_parameter *parameter = &model->position_tables[which];
    bool is_main = which == TN_MAIN_POSITIONS;
    tn_position_table table = {
        .rows = rows,
        .width = parameter->columns,
        .base = is_main ? config->position_base : config->window_position_base,
        .is_sinusoidal = config->positions == TN_POSITIONS_SINUSOIDAL,
        .scaling = is_main ? config->rope_scaling : (tn_rope_scaling){0},
    };
    size_t count = rows * table.width;
    TN_FREED float *values = NULL;
    TN_TRY(TN_ALLOC(values, count));
    tn_fill_position_table(&table, values);
    void *copy;
    TN_TRY(device->backend->allocate(device, count * sizeof *values, &copy));
    tn_status status = device->backend->upload(device, copy, values, count * sizeof *values);
    device->backend->release(device, status == TN_OK ? parameter->copy : copy);
    TN_TRY(status);
    parameter->copy = copy;
    parameter->rows = rows;
    parameter->value = tn_whole_value(parameter, (tn_matrix){copy, TN_F32});
    return TN_OK;
}

tn_status tn_model_reach(tn_model *model, size_t tokens)
{
    size_t rows = position_rows(model, tokens);
    for (size_t i = 0; i < TN_POSITION_TABLES; i++)
        if (model->position_tables[i].columns > 0 && model->position_tables[i].rows < rows)
            TN_TRY(replace_position_table(model, i, rows));
    return TN_OK;
}

static tn_status place_flat_buffers(tn_model *model)
{
    tn_device *device = model->device;
    TN_TRY(TN_DEVICE_ALLOC(device, model->weights, model->flat_size));
    TN_TRY(TN_DEVICE_ALLOC(device, model->gradients, model->flat_size));
    if (device->weight_type != TN_F32)
        TN_TRY(TN_DEVICE_ALLOC(device, model->rounded, model->flat_size));
    for (size_t i = 0; i < model->parameter_count; i++) {
        tn_parameter *parameter = &model->parameters[i];
        if (!parameter->trains)
            continue;
        parameter->gradient = model->gradients + parameter->offset;
        tn_matrix weights = {model->weights + parameter->offset, TN_F32};
        if (working_type(device, parameter) != TN_F32)
            weights = (tn_matrix){model->rounded + parameter->offset, TN_BF16};
        parameter->value = tn_whole_value(parameter, weights);
    }
    return TN_OK;
}

tn_status tn_model_place(tn_model *model, tn_device *device)
{
    model->device = device;
    return model->flat_size > 0 ? place_flat_buffers(model) : TN_OK;
}

static tn_status upload_as(tn_device *device, void *to, tn_dtype dtype, tn_matrix from,
                           size_t count)
{
    if (dtype == from.dtype)
        return device->backend->upload(device, to, from.data, tn_dtype_bytes(dtype, count));
    size_t size = tn_dtype_size(dtype);
    TN_FREED char *converted = NULL;
    TN_TRY(TN_ALLOC(converted, tn_min(count, CHUNK) * size));
    for (size_t done = 0; done < count; done += CHUNK) {
        size_t chunk = tn_min(count - done, CHUNK);
        const char *source = (const char *)from.data + tn_dtype_bytes(from.dtype, done);
        tn_convert(converted, dtype, source, from.dtype, chunk);
        TN_TRY(device->backend->upload(device, (char *)to + done * size, converted, chunk * size));
    }
    return TN_OK;
}

static tn_status set_flat(tn_model *model, size_t offset, tn_matrix values, size_t count)
{
    TN_TRY(upload_as(model->device, model->weights + offset, TN_F32, values, count));
    if (model->rounded)
        TN_TRY(upload_as(model->device, model->rounded + offset, TN_BF16, values, count));
    return TN_OK;
}

/* The deviation is 1 / sqrt(fan-in), and smaller by sqrt(2 * layers) for a matrix that adds to the
 * residual stream. An embedding's is 1, unless it is also the head or is scaled when read. */
void tn_model_use_unit_variance(tn_model *model)
{
    const tn_config *config = &model->config;
    for (size_t i = 0; i < model->parameter_count; i++) {
        tn_parameter *parameter = &model->parameters[i];
        size_t terms = parameter->columns;
        if (strstr(parameter->name, "_out."))
            terms *= 2 * config->layers;
        if (parameter->group == TN_GROUP_EMBEDDING && !config->tied && !config->scaled_embeddings)
            terms = 1;
        if (parameter->initial_deviation > 0)
            parameter->initial_deviation = 1 / sqrtf((float)terms);
    }
}

/* A sandwich norm would magnify the first step of a zero matrix, and a tied head is the embedding.
 */
void tn_model_zero_outputs(tn_model *model)
{
    for (size_t i = 0; i < model->parameter_count; i++)
        if (strstr(model->parameters[i].name, "_out.") && !model->config.sandwich_norm)
            model->parameters[i].initial_deviation = 0;
    if (!model->config.tied)
        model->head.weight->initial_deviation = 0;
}

/* A chunk of a parameter's initial values, drawn on all threads. */
typedef struct drawing {
    const tn_parameter *parameter;
    uint64_t key;
    size_t first, count;
    float *values;
} drawing;

static void draw_values(void *context, size_t task, int thread)
{
    (void)thread;
    const drawing *job = context;
    float mean = job->parameter->initial_mean, deviation = job->parameter->initial_deviation;
    size_t end = tn_min(job->count, (task + 1) * DRAWS_PER_TASK);
    for (size_t i = task * DRAWS_PER_TASK; i < end; i++)
        job->values[i] = mean + deviation * tn_random_normal(job->key, job->first + i);
}

/* Each value depends on the seed, the parameter's place in the table and its own index alone. */
tn_status tn_model_initialize(tn_model *model, uint64_t seed)
{
    TN_FREED float *values = NULL;
    TN_TRY(TN_ALLOC(values, CHUNK));
    for (size_t i = 0; i < model->parameter_count; i++) {
        const tn_parameter *parameter = &model->parameters[i];
        uint64_t key = tn_random(tn_random(seed, TN_RANDOM_WEIGHTS), i);
        size_t size = tn_parameter_size(parameter);
        for (size_t done = 0; parameter->trains && done < size; done += CHUNK) {
            size_t chunk = tn_min(size - done, CHUNK);
            drawing job = {parameter, key, done, chunk, values};
            tn_pool_run(model->device->pool, draw_values, &job,
                        tn_divide_up(chunk, DRAWS_PER_TASK));
            TN_TRY(set_flat(model, parameter->offset + done, (tn_matrix){values, TN_F32}, chunk));
        }
    }
    return TN_OK;
}

/* The CPU reads a matrix in any type, but a vector only in fp32, and only a linear layer's weight
 * in several blocks. */
static bool can_use_in_place(const tn_device *device, const tn_parameter *parameter, tn_value value)
{
    for (size_t i = 0; i < TN_ROW_BLOCKS && value.blocks[i].rows > 0; i++) {
        tn_matrix block = value.blocks[i].matrix;
        size_t alignment = block.dtype == TN_F32 ? sizeof(float) : sizeof(uint16_t);
        if ((uintptr_t)block.data % alignment != 0 ||
            (parameter->group == TN_GROUP_VECTOR && block.dtype != TN_F32) ||
            (parameter->group != TN_GROUP_MATRIX && i > 0))
            return false;
    }
    return device->is_host;
}

/* Neighbouring row blocks that end up with one type become one, and so take one GEMM. */
static tn_status copy_frozen(tn_device *device, tn_parameter *parameter, tn_value value)
{
    parameter->value = (tn_value){0};
    device->backend->release(device, TN_TAKE(parameter->copy));
    TN_TRY(device->backend->allocate(device, frozen_bytes(device, parameter, value),
                                     &parameter->copy));
    char *memory = parameter->copy;
    tn_row_block *blocks = parameter->value.blocks;
    for (size_t i = 0, made = 0, offset = 0; i < TN_ROW_BLOCKS && value.blocks[i].rows > 0; i++) {
        tn_dtype dtype = frozen_type(device, parameter, &value, i);
        if (made == 0 || blocks[made - 1].matrix.dtype != dtype) {
            offset = tn_round_up(offset, BLOCK_ALIGNMENT);
            blocks[made++].matrix = (tn_matrix){memory + offset, dtype};
        }
        blocks[made - 1].rows += value.blocks[i].rows;
        size_t count = value.blocks[i].rows * tn_parameter_row_size(parameter);
        TN_TRY(upload_as(device, memory + offset, dtype, value.blocks[i].matrix, count));
        offset += tn_dtype_bytes(dtype, count);
    }
    return TN_OK;
}

static tn_status set_frozen(tn_model *model, tn_parameter *parameter, tn_value value)
{
    tn_model_forget_packed(model, parameter);
    parameter->is_mapped = false;
    if (!can_use_in_place(model->device, parameter, value))
        return copy_frozen(model->device, parameter, value);
    parameter->value = value;
    return TN_OK;
}

tn_status tn_model_set(tn_model *model, tn_parameter *parameter, tn_value value)
{
    if (!parameter->trains)
        return set_frozen(model, parameter, value);
    size_t offset = parameter->offset;
    for (size_t i = 0; i < TN_ROW_BLOCKS && value.blocks[i].rows > 0; i++) {
        size_t count = value.blocks[i].rows * tn_parameter_row_size(parameter);
        TN_TRY(set_flat(model, offset, value.blocks[i].matrix, count));
        offset += count;
    }
    return TN_OK;
}

tn_status tn_check_mapped_files(const tn_mapped_file *files, size_t count)
{
    for (size_t i = 0; i < count; i++)
        TN_TRY(tn_mapping_check(files[i].mapping, files[i].path));
    return TN_OK;
}
