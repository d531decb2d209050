/* Our parameters under another program's names. */
#include "checkpoint/slices.h"

#include "base/memory.h"

#include <stdio.h>

model_slice slice_of_whole(const tn_parameter *parameter)
{
    bool is_vector = parameter->group == TN_GROUP_VECTOR;
    model_slice slice = {
        .parameter = parameter,
        .rows = is_vector ? parameter->columns : parameter->rows,
        .columns = tn_parameter_row_size(parameter),
        .is_vector = is_vector,
    };
    snprintf(slice.name, sizeof slice.name, "%s", parameter->name);
    return slice;
}

tn_shape slice_shape(const model_slice *slice)
{
    if (slice->is_vector)
        return (tn_shape){1, {slice->rows}};
    return slice->transposed ? (tn_shape){2, {slice->columns, slice->rows}}
                             : (tn_shape){2, {slice->rows, slice->columns}};
}

/* RoPE's pair i is a head's rows i and i + size / 2 by halves, and its rows 2i and 2i + 1 when
 * interleaved. */
size_t slice_parameter_row(const tn_config *config, const model_slice *slice, size_t row)
{
    size_t size = slice->rope_head_size;
    if (size == 0)
        return slice->first_row + row;
    size_t half = size / 2, i = row % size;
    size_t own =
        config->rope_pairing == TN_ROPE_HALVES ? i / 2 + i % 2 * half : i % half * 2 + i / half;
    return slice->first_row + row - i + own;
}

void slice_list_release(slice_list *list)
{
    free(list->slices);
    *list = (slice_list){0};
}

typedef struct slice_builder {
    const tn_config *config;
    const tensor_names *names;
    tn_rope_pairing pairing;
    slice_list *list;
    char prefix[48];
} slice_builder;

static tn_status add(slice_builder *to, model_slice slice, const char *name, const char *suffix)
{
    slice_list *list = to->list;
    snprintf(slice.name, sizeof slice.name, "%s%s.%s", to->prefix, name, suffix);
    TN_TRY(TN_RESERVE(list->slices, list->capacity, list->count + 1));
    list->slices[list->count++] = slice;
    return TN_OK;
}

/* Some of a layer's outputs: the weight's rows, and the bias's. */
static tn_status add_outputs(slice_builder *to, tn_layer layer, const char *name, tn_range outputs,
                             size_t rope_head_size)
{
    model_slice weight = slice_of_whole(layer.weight);
    weight.first_row = outputs.start;
    weight.rows = outputs.count;
    weight.transposed = to->names->transposed && layer.weight->group == TN_GROUP_MATRIX;
    weight.rope_head_size = rope_head_size;
    if (weight.is_vector) /* a norm's */
        weight.shift = (float)(to->config->norm_plus_one - to->names->norm_plus_one);
    TN_TRY(add(to, weight, name, "weight"));
    if (!layer.bias && !to->names->always_biased)
        return TN_OK;
    model_slice bias = {.parameter = layer.bias,
                        .first_row = outputs.start,
                        .rows = outputs.count,
                        .columns = 1,
                        .is_vector = true,
                        .rope_head_size = rope_head_size};
    return add(to, bias, name, "bias");
}

/* A layer that the model lacks adds nothing. */
static tn_status add_layer(slice_builder *to, tn_layer layer, const char *name)
{
    if (!layer.weight)
        return TN_OK;
    return add_outputs(to, layer, name, (tn_range){0, slice_of_whole(layer.weight).rows}, 0);
}

/* The head size, if the format pairs a head's channels in the other way; or else 0. */
static size_t reordered_head_size(const slice_builder *to)
{
    return to->pairing != to->config->rope_pairing ? to->config->head_size : 0;
}

static tn_status add_head_norm(slice_builder *to, tn_parameter *weight, const char *name)
{
    if (!weight)
        return TN_OK;
    return add_outputs(to, (tn_layer){weight}, name, (tn_range){0, weight->columns},
                       reordered_head_size(to));
}

static tn_status add_qkv(slice_builder *to, tn_layer layer)
{
    const char *const *names = to->names->qkv;
    if (!names[1])
        return add_layer(to, layer, names[0]);
    size_t queries = to->config->heads * to->config->head_size;
    size_t keys = tn_config_kv_width(to->config);
    size_t rope_head_size = reordered_head_size(to);
    TN_TRY(add_outputs(to, layer, names[0], (tn_range){0, queries}, rope_head_size));
    TN_TRY(add_outputs(to, layer, names[1], (tn_range){queries, keys}, rope_head_size));
    return add_outputs(to, layer, names[2], (tn_range){queries + keys, keys}, 0);
}

static tn_status add_block(slice_builder *to, const tn_block *block)
{
    const tensor_names *names = to->names;
    size_t ffn = to->config->ffn;
    TN_TRY(add_layer(to, block->attention_norm, names->attention_norm));
    TN_TRY(add_qkv(to, block->qkv));
    TN_TRY(add_head_norm(to, block->query_norm, names->query_norm));
    TN_TRY(add_head_norm(to, block->key_norm, names->key_norm));
    TN_TRY(add_layer(to, block->attention_out, names->attention_out));
    TN_TRY(add_layer(to, block->attention_out_norm, names->attention_out_norm));
    TN_TRY(add_layer(to, block->mlp_norm, names->mlp_norm));
    for (size_t i = 0; i < TN_COUNT(names->mlp_in) && names->mlp_in[i]; i++)
        TN_TRY(add_outputs(to, block->mlp_in, names->mlp_in[i], (tn_range){i * ffn, ffn}, 0));
    TN_TRY(add_layer(to, block->mlp_out, names->mlp_out));
    return add_layer(to, block->mlp_out_norm, names->mlp_out_norm);
}

tn_status slices_of_model(const tn_model *model, const tensor_names *names, tn_rope_pairing pairing,
                          slice_list *list)
{
    slice_builder to = {&model->config, names, pairing, list};
    TN_TRY(add(&to, slice_of_whole(model->tokens), names->tokens, "weight"));
    if (model->positions)
        TN_TRY(add(&to, slice_of_whole(model->positions), names->positions, "weight"));
    for (size_t i = 0; i < model->config.layers; i++) {
        snprintf(to.prefix, sizeof to.prefix, "%s.%zu.", names->blocks, i);
        TN_TRY(add_block(&to, &model->blocks[i]));
    }
    to.prefix[0] = '\0';
    TN_TRY(add_layer(&to, model->final_norm, names->norm));
    if (!model->config.tied)
        TN_TRY(add(&to, slice_of_whole(model->head.weight), names->head, "weight"));
    if (names->rope_divisors && model->config.rope_scaling.llama3.factor > 0) {
        model_slice divisors = {.rows = model->config.head_size / 2,
                                .columns = 1,
                                .is_vector = true,
                                .is_rope_divisors = true};
        TN_TRY(add(&to, divisors, names->rope_divisors, "weight"));
    }
    return TN_OK;
}
