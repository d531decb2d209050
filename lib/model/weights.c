/* Giving a model's parameters memory on a device, and values. */
#include "model/weights.h"

#include "base/memory.h"
#include "base/random.h"
#include "model/positions.h"

#include <math.h>
#include <string.h>

enum {
    CHUNK = 1 << 18 /* elements converted or generated at a time */
};

/* The type in which operations read a parameter that has been copied to the device. */
static tn_dtype working_type(const tn_device *device, const tn_parameter *parameter)
{
    return parameter->group == TN_GROUP_VECTOR ? TN_F32 : device->weight_type;
}

size_t tn_model_training_bytes(const tn_model *model, const tn_device *device)
{
    size_t each = 2 * sizeof(float) + (device->weight_type == TN_F32 ? 0 : sizeof(uint16_t));
    size_t angles = model->config.context * tn_position_table_width(&model->config);
    return tn_size_sum(tn_size_product(model->flat_size, each), angles * sizeof(float));
}

static tn_status place_position_table(tn_model *model)
{
    const tn_config *config = &model->config;
    tn_device *device = model->device;
    size_t count = config->context * tn_position_table_width(config);
    if (count == 0)
        return TN_OK;
    TN_FREED float *table = NULL;
    TN_TRY(TN_ALLOC(table, count));
    tn_fill_position_table(config, table);
    TN_TRY(TN_DEVICE_ALLOC(device, model->angles, count));
    if (config->positions == TN_POSITIONS_SINUSOIDAL) {
        model->sinusoids = (tn_parameter){
            .rows = config->context, .columns = config->width, .value = {model->angles, TN_F32}};
        model->positions = &model->sinusoids;
    }
    return device->backend->upload(device, model->angles, table, count * sizeof *table);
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
        parameter->gradient = model->gradients + parameter->offset;
        if (working_type(device, parameter) == TN_F32)
            parameter->value = (tn_matrix){model->weights + parameter->offset, TN_F32};
        else
            parameter->value = (tn_matrix){model->rounded + parameter->offset, TN_BF16};
    }
    return TN_OK;
}

tn_status tn_model_place(tn_model *model, tn_device *device, tn_use use)
{
    model->device = device;
    TN_TRY(place_position_table(model));
    if (use == TN_FOR_TRAINING)
        return place_flat_buffers(model);
    return TN_ALLOC(model->copies, model->parameter_count);
}

static tn_status upload_as(tn_device *device, void *to, tn_dtype dtype, tn_matrix from,
                           size_t count)
{
    size_t size = tn_dtype_size(dtype);
    if (dtype == from.dtype)
        return device->backend->upload(device, to, from.data, count * size);
    TN_FREED char *converted = NULL;
    TN_TRY(TN_ALLOC(converted, tn_min(count, CHUNK) * size));
    for (size_t done = 0; done < count; done += CHUNK) {
        size_t part = tn_min(count - done, CHUNK);
        const char *source = (const char *)from.data + tn_dtype_bytes(from.dtype, done);
        tn_convert(converted, dtype, source, from.dtype, part);
        TN_TRY(device->backend->upload(device, (char *)to + done * size, converted, part * size));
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

/* The matrices that add to the residual stream share their variance among them. A table that is
 * also the head, or is scaled when read, counts as a matrix. */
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
        if (parameter->group != TN_GROUP_VECTOR)
            parameter->initial_deviation = 1 / sqrtf((float)terms);
    }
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
        for (size_t done = 0; done < size; done += CHUNK) {
            size_t part = tn_min(size - done, CHUNK);
            for (size_t j = 0; j < part; j++)
                values[j] = parameter->initial_mean +
                            parameter->initial_deviation * tn_random_normal(key, done + j);
            TN_TRY(set_flat(model, parameter->offset + done, (tn_matrix){values, TN_F32}, part));
        }
    }
    return TN_OK;
}

static bool can_use_in_place(const tn_device *device, const tn_parameter *parameter,
                             tn_matrix values)
{
    return device->is_host && (uintptr_t)values.data % tn_dtype_size(values.dtype) == 0 &&
           (parameter->group != TN_GROUP_VECTOR || values.dtype == TN_F32);
}

tn_status tn_model_set(tn_model *model, tn_parameter *parameter, tn_matrix values)
{
    tn_device *device = model->device;
    size_t count = tn_parameter_size(parameter);
    if (model->weights)
        return set_flat(model, parameter->offset, values, count);
    if (can_use_in_place(device, parameter, values)) {
        parameter->value = values;
        return TN_OK;
    }
    tn_dtype dtype = working_type(device, parameter);
    void **copy = &model->copies[parameter - model->parameters];
    if (!*copy)
        TN_TRY(device->backend->allocate(device, count * tn_dtype_size(dtype), copy));
    parameter->value = (tn_matrix){*copy, dtype};
    return upload_as(device, *copy, dtype, values, count);
}
