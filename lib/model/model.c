/* The table of a model's parameters: their names, shapes and places. */
#include "model/model.h"

#include "base/memory.h"

#include <math.h>
#include <stdio.h>

enum {
    BLOCK_PARAMETERS = 2 * sizeof(tn_block) / sizeof(tn_layer),
    OTHER_PARAMETERS = 6,
    FLAT_ALIGNMENT = TN_ALIGNMENT / sizeof(uint16_t), /* elements */
};

static const float DEVIATION = 0.02f;

static tn_parameter *declare(tn_model *model, const char *prefix, const char *name,
                             const char *suffix, tn_parameter description)
{
    tn_parameter *parameter = &model->parameters[model->parameter_count++];
    *parameter = description;
    snprintf(parameter->name, sizeof parameter->name, "%s%s.%s", prefix, name, suffix);
    model->weight_count += tn_parameter_size(parameter);
    return parameter;
}

static tn_parameter matrix(size_t rows, size_t columns, tn_group group, float deviation)
{
    return (tn_parameter){
        .rows = rows, .columns = columns, .group = group, .initial_deviation = deviation};
}

static tn_parameter vector(size_t size, float value)
{
    return (tn_parameter){
        .rows = 1, .columns = size, .group = TN_GROUP_VECTOR, .initial_mean = value};
}

static tn_layer declare_linear(tn_model *model, const char *prefix, const char *name,
                               tn_parameter weight, bool has_bias)
{
    tn_layer layer = {declare(model, prefix, name, "weight", weight)};
    if (has_bias)
        layer.bias = declare(model, prefix, name, "bias", vector(weight.rows, 0));
    return layer;
}

static tn_layer declare_norm(tn_model *model, const char *prefix, const char *name)
{
    size_t width = model->config.width;
    tn_layer layer = {declare(model, prefix, name, "weight", vector(width, 1))};
    if (model->config.norm_bias)
        layer.bias = declare(model, prefix, name, "bias", vector(width, 0));
    return layer;
}

/* Each block adds twice to the residual stream. GPT-2 starts the matrices that do so smaller, to
 * keep the stream's variance the same at any depth. */
static float residual_deviation(const tn_config *config)
{
    if (config->architecture == TN_QUADTRIX)
        return DEVIATION;
    return DEVIATION / sqrtf(2 * (float)config->layers);
}

static void declare_block(tn_model *model, size_t index)
{
    const tn_config *config = &model->config;
    size_t width = config->width;
    size_t query_width = config->heads * config->head_size;
    size_t qkv_width = query_width + 2 * tn_config_kv_width(config);
    size_t mlp_width = config->activation == TN_SWIGLU ? 2 * config->ffn : config->ffn;
    float small = residual_deviation(config);
    char prefix[32];
    snprintf(prefix, sizeof prefix, "blocks.%zu.", index);

    tn_block *block = &model->blocks[index];
    block->attention_norm = declare_norm(model, prefix, "attention_norm");
    block->qkv =
        declare_linear(model, prefix, "qkv", matrix(qkv_width, width, TN_GROUP_MATRIX, DEVIATION),
                       config->qkv_bias);
    block->attention_out =
        declare_linear(model, prefix, "attention_out",
                       matrix(width, query_width, TN_GROUP_MATRIX, small), config->linear_bias);
    block->mlp_norm = declare_norm(model, prefix, "mlp_norm");
    block->mlp_in =
        declare_linear(model, prefix, "mlp_in",
                       matrix(mlp_width, width, TN_GROUP_MATRIX, DEVIATION), config->linear_bias);
    block->mlp_out =
        declare_linear(model, prefix, "mlp_out", matrix(width, config->ffn, TN_GROUP_MATRIX, small),
                       config->linear_bias);
}

static void declare_parameters(tn_model *model)
{
    const tn_config *config = &model->config;
    size_t width = config->width;
    model->tokens = declare(model, "", "tokens", "weight",
                            matrix(config->vocabulary, width, TN_GROUP_EMBEDDING, DEVIATION));
    if (config->positions == TN_POSITIONS_LEARNED)
        model->positions = declare(model, "", "positions", "weight",
                                   matrix(config->context, width, TN_GROUP_EMBEDDING, DEVIATION));
    for (size_t i = 0; i < config->layers; i++)
        declare_block(model, i);
    model->final_norm = declare_norm(model, "", "norm");
    model->head.weight = model->tokens;
    if (!config->tied)
        model->head.weight = declare(model, "", "head", "weight",
                                     matrix(config->vocabulary, width, TN_GROUP_HEAD, DEVIATION));
    if (config->head_bias)
        model->head.bias = declare(model, "", "head", "bias", vector(config->vocabulary, 0));
}

static void lay_out_flat(tn_model *model)
{
    for (tn_group group = 0; group < TN_GROUP_COUNT; group++) {
        size_t start = model->flat_size;
        for (size_t i = 0; i < model->parameter_count; i++) {
            tn_parameter *parameter = &model->parameters[i];
            if (parameter->group != group)
                continue;
            parameter->offset = model->flat_size;
            model->flat_size += tn_round_up(tn_parameter_size(parameter), FLAT_ALIGNMENT);
        }
        model->groups[group] = (tn_range){start, model->flat_size - start};
    }
}

tn_status tn_model_create(const tn_config *config, tn_model **result)
{
    TN_OWNED(tn_model) *model = NULL;
    TN_TRY(TN_ALLOC(model, 1));
    model->config = *config;
    TN_TRY(tn_config_complete(&model->config));
    TN_TRY(TN_ALLOC(model->blocks, config->layers));
    TN_TRY(TN_ALLOC(model->parameters, config->layers * BLOCK_PARAMETERS + OTHER_PARAMETERS));
    declare_parameters(model);
    lay_out_flat(model);
    *result = TN_TAKE(model);
    return TN_OK;
}

void tn_model_free(tn_model *model)
{
    if (!model)
        return;
    tn_device *device = model->device;
    if (device) {
        device->backend->release(device, model->weights);
        device->backend->release(device, model->gradients);
        device->backend->release(device, model->rounded);
        device->backend->release(device, model->angles);
        for (size_t i = 0; model->copies && i < model->parameter_count; i++)
            device->backend->release(device, model->copies[i]);
    }
    free(model->copies);
    free(model->parameters);
    free(model->blocks);
    free(model);
}
