/* The table of a model's parameters: their names, shapes and places. */
#include "model/model.h"

#include "base/memory.h"

#include <fnmatch.h>
#include <math.h>
#include <stdio.h>

enum {
    LORA_PARAMETERS = 2 * 7, /* a pair each for q, k, v, attention_out, gate, up and mlp_out */
    BLOCK_PARAMETERS = 2 * sizeof(tn_block) / sizeof(tn_layer) + LORA_PARAMETERS, /* a bound */
    OTHER_PARAMETERS = 10,
    FLAT_ALIGNMENT = TN_ALIGNMENT / sizeof(uint16_t), /* elements */
};

static const float DEVIATION = 0.02f;

static tn_parameter *declare(tn_model *model, const char *prefix, const char *name,
                             const char *suffix, tn_parameter description)
{
    tn_parameter *parameter = &model->parameters[model->parameter_count++];
    *parameter = description;
    parameter->trains = true;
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

static tn_parameter *declare_norm_weight(tn_model *model, const char *prefix, const char *name,
                                         size_t size)
{
    return declare(model, prefix, name, "weight",
                   vector(size, model->config.norm_plus_one ? 0 : 1));
}

static tn_layer declare_norm(tn_model *model, const char *prefix, const char *name)
{
    size_t width = model->config.width;
    tn_layer layer = {declare_norm_weight(model, prefix, name, width)};
    if (model->config.norm_bias)
        layer.bias = declare(model, prefix, name, "bias", vector(width, 0));
    return layer;
}

static tn_layer declare_sandwich_norm(tn_model *model, const char *prefix, const char *name)
{
    return model->config.sandwich_norm ? declare_norm(model, prefix, name) : (tn_layer){0};
}

static tn_parameter block_matrix(const tn_config *config, size_t outputs, size_t inputs)
{
    tn_parameter weight = matrix(outputs, inputs, TN_GROUP_MATRIX, DEVIATION);
    if (tn_initialization_of(config->architecture).glorot)
        weight.initial_deviation = sqrtf(2 / (float)(inputs + outputs));
    return weight;
}

/* A sublayer's last matrix, whose output is added to the residual stream. */
static tn_parameter residual_matrix(const tn_config *config, size_t inputs)
{
    tn_parameter weight = block_matrix(config, config->width, inputs);
    if (tn_initialization_of(config->architecture).scales_residuals)
        weight.initial_deviation /= sqrtf(2 * (float)config->layers);
    return weight;
}

/* Scaled embeddings start with a variance of 1 after scaling, close to that of the sinusoids. */
static tn_parameter token_table(const tn_config *config, tn_group group)
{
    float deviation = config->scaled_embeddings ? 1 / sqrtf((float)config->width) : DEVIATION;
    return matrix(config->vocabulary, config->width, group, deviation);
}

/* A table whose rows are added to what the model has anyway starts at zero. */
static tn_parameter *declare_added_table(tn_model *model, const char *prefix, const char *name,
                                         size_t rows, size_t columns)
{
    return declare(model, prefix, name, "weight", matrix(rows, columns, TN_GROUP_EMBEDDING, 0));
}

static void declare_cross_attention(tn_model *model, const char *prefix, tn_block *block)
{
    const tn_config *config = &model->config;
    size_t query_width = config->heads * config->head_size;
    size_t kv_width = 2 * tn_config_kv_width(config);
    block->cross_norm = declare_norm(model, prefix, "cross_norm");
    block->cross_query =
        declare_linear(model, prefix, "cross_query",
                       block_matrix(config, query_width, config->width), config->qkv_bias);
    block->cross_kv = declare_linear(
        model, prefix, "cross_kv", block_matrix(config, kv_width, config->width), config->qkv_bias);
    block->cross_out =
        declare_linear(model, prefix, "cross_out", residual_matrix(config, query_width),
                       config->attention_out_bias);
    block->cross_out_norm = declare_sandwich_norm(model, prefix, "cross_out_norm");
}

static tn_attention_settings attention_of_layer(const tn_model *model, size_t layer)
{
    const tn_config *config = &model->config;
    bool has_window = tn_layer_has_window(config, layer);
    size_t table =
        has_window && config->window_position_base > 0 ? TN_WINDOW_POSITIONS : TN_MAIN_POSITIONS;
    return (tn_attention_settings){
        .rope_table = tn_layer_has_rope(config, layer) ? &model->position_tables[table] : NULL,
        .rope_pairing = config->rope_pairing,
        .scale = tn_attention_scale(config->attention_scalar ? config->attention_scalar
                                                             : config->head_size),
        .window = has_window ? config->window : 0,
    };
}

static void declare_block(tn_model *model, const char *prefix, tn_block *block, bool reads_encoder)
{
    const tn_config *config = &model->config;
    size_t width = config->width;
    size_t query_width = config->heads * config->head_size;
    size_t qkv_width = query_width + 2 * tn_config_kv_width(config);
    size_t mlp_width = config->gated ? 2 * config->ffn : config->ffn;

    block->attention_norm = declare_norm(model, prefix, "attention_norm");
    block->qkv = declare_linear(model, prefix, "qkv", block_matrix(config, qkv_width, width),
                                config->qkv_bias);
    if (config->value_embeddings)
        block->value_table = declare_added_table(model, prefix, "values", config->vocabulary,
                                                 tn_config_kv_width(config));
    if (config->qk_norm) {
        block->query_norm = declare_norm_weight(model, prefix, "query_norm", config->head_size);
        block->key_norm = declare_norm_weight(model, prefix, "key_norm", config->head_size);
    }
    block->attention_out =
        declare_linear(model, prefix, "attention_out", residual_matrix(config, query_width),
                       config->attention_out_bias);
    block->attention_out_norm = declare_sandwich_norm(model, prefix, "attention_out_norm");
    if (reads_encoder)
        declare_cross_attention(model, prefix, block);
    block->mlp_norm = declare_norm(model, prefix, "mlp_norm");
    block->mlp_in = declare_linear(model, prefix, "mlp_in", block_matrix(config, mlp_width, width),
                                   config->linear_bias);
    block->mlp_out = declare_linear(model, prefix, "mlp_out", residual_matrix(config, config->ffn),
                                    config->linear_bias);
    block->mlp_out_norm = declare_sandwich_norm(model, prefix, "mlp_out_norm");
}

/* The blocks of the decoder or the encoder. Returns the norm that follows them, if one does. */
static tn_layer declare_stack(tn_model *model, const char *stack, tn_block *blocks,
                              bool reads_encoder)
{
    for (size_t i = 0; i < model->config.layers; i++) {
        char prefix[32];
        snprintf(prefix, sizeof prefix, "%sblocks.%zu.", stack, i);
        blocks[i].attention = attention_of_layer(model, i);
        declare_block(model, prefix, &blocks[i], reads_encoder);
    }
    return model->config.post_norm ? (tn_layer){0} : declare_norm(model, stack, "norm");
}

static void declare_encoder(tn_model *model)
{
    const tn_config *config = &model->config;
    model->source_tokens = model->tokens;
    if (!config->tied)
        model->source_tokens =
            declare(model, "encoder.", "tokens", "weight", token_table(config, TN_GROUP_EMBEDDING));
    model->encoder_norm = declare_stack(model, "encoder.", model->encoder_blocks, false);
}

static void declare_positions(tn_model *model)
{
    const tn_config *config = &model->config;
    tn_parameter *tables = model->position_tables;
    switch (config->positions) {
    case TN_POSITIONS_LEARNED:
        model->positions =
            declare(model, "", "positions", "weight",
                    matrix(config->context, config->width, TN_GROUP_EMBEDDING, DEVIATION));
        break;
    case TN_POSITIONS_SINUSOIDAL:
        model->positions = &tables[TN_MAIN_POSITIONS];
        model->positions->columns = config->width;
        break;
    case TN_POSITIONS_ROPE:
        tables[TN_MAIN_POSITIONS].columns = config->head_size;
        tables[TN_WINDOW_POSITIONS].columns =
            config->window_position_base > 0 ? config->head_size : 0;
    }
}

static void declare_parameters(tn_model *model)
{
    const tn_config *config = &model->config;
    model->tokens = declare(model, "", "tokens", "weight", token_table(config, TN_GROUP_EMBEDDING));
    declare_positions(model);
    if (config->ngrams.longest > 0)
        model->ngrams =
            declare_added_table(model, "", "ngrams", config->ngrams.rows, config->width);
    if (config->has_encoder)
        declare_encoder(model);
    model->final_norm = declare_stack(model, "", model->blocks, config->has_encoder);
    model->head.weight = model->tokens;
    if (!config->tied)
        model->head.weight =
            declare(model, "", "head", "weight", token_table(config, TN_GROUP_HEAD));
    if (config->head_bias)
        model->head.bias = declare(model, "", "head", "bias", vector(config->vocabulary, 0));
}

static void lay_out_flat(tn_model *model)
{
    model->flat_size = 0;
    for (tn_group group = 0; group < TN_GROUP_COUNT; group++) {
        size_t start = model->flat_size;
        for (size_t i = 0; i < model->parameter_count; i++) {
            tn_parameter *parameter = &model->parameters[i];
            if (parameter->group != group || !parameter->trains)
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
    if (config->has_encoder)
        TN_TRY(TN_ALLOC(model->encoder_blocks, config->layers));
    size_t blocks = config->has_encoder ? 2 * config->layers : config->layers;
    TN_TRY(TN_ALLOC(model->parameters, blocks * BLOCK_PARAMETERS + OTHER_PARAMETERS));
    declare_parameters(model);
    model->base_count = model->parameter_count;
    lay_out_flat(model);
    *result = TN_TAKE(model);
    return TN_OK;
}

void tn_model_freeze(tn_model *model, const char *pattern)
{
    for (size_t i = 0; i < model->parameter_count; i++)
        if (fnmatch(pattern, model->parameters[i].name, FNM_EXTMATCH) == 0)
            model->parameters[i].trains = false;
    lay_out_flat(model);
}

/* b starts at zero, so the adapter at first changes nothing. a has the variance of PEFT's. */
void tn_model_add_lora(tn_model *model, const tn_parameter *adapted, tn_range rows,
                       const char *prefix, const char *name, tn_lora_shape shape)
{
    tn_lora_pairs *lora = &model->parameters[adapted - model->parameters].lora;
    size_t inputs = adapted->columns, i = lora->count++;
    model->lora = shape;
    lora->scale = (float)(shape.alpha / (double)shape.rank);
    lora->pairs[i].first_row = rows.start;
    lora->pairs[i].a =
        declare(model, prefix, name, "lora_A.weight",
                matrix(shape.rank, inputs, TN_GROUP_MATRIX, 1 / sqrtf(3 * (float)inputs)));
    lora->pairs[i].b = declare(model, prefix, name, "lora_B.weight",
                               matrix(rows.count, shape.rank, TN_GROUP_MATRIX, 0));
}

void tn_model_forget_packed(const tn_model *model, tn_parameter *parameter)
{
    model->device->backend->release(model->device, parameter->packed.forward.cells);
    model->device->backend->release(model->device, parameter->packed.backward.cells);
    parameter->packed = (tn_packed_weight){0};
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
        for (size_t i = 0; i < TN_POSITION_TABLES; i++)
            device->backend->release(device, model->position_tables[i].copy);
        for (size_t i = 0; i < model->parameter_count; i++) {
            device->backend->release(device, model->parameters[i].copy);
            tn_model_forget_packed(model, &model->parameters[i]);
        }
    }
    free(model->parameters);
    free(model->blocks);
    free(model->encoder_blocks);
    free(model);
}
