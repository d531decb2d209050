/* The transformer, written once and forward only. Every architecture is this code under another
 * configuration, and the tape supplies the backward pass. */
#include "model/transformer.h"

#include <math.h>
#include <string.h>

static tn_dropout next_dropout(tn_forward *forward, bool applies)
{
    const tn_batch_arrays *batch = &forward->batch->on_device;
    return (tn_dropout){
        .rate = applies ? forward->dropout : 0,
        .site = forward->dropout_sites++,
        .key = batch->dropout_key,
        .examples = batch->examples,
        .positions = batch->positions,
    };
}

static tn_tensor *normalize(tn_forward *forward, tn_tensor *x, tn_layer layer)
{
    const tn_config *config = &forward->model->config;
    return tn_norm(forward->tape, x, layer, config->norm, (float)config->norm_epsilon);
}

/* What a part of a block reads of the residual stream. */
static tn_tensor *read_stream(tn_forward *forward, tn_tensor *stream, tn_layer norm)
{
    return forward->model->config.post_norm ? stream : normalize(forward, stream, norm);
}

/* stream + dropout(linear(x)): how a part of a block rejoins the residual stream. */
static tn_tensor *add_to_stream(tn_forward *forward, tn_tensor *stream, tn_tensor *x,
                                tn_layer layer, tn_layer norm)
{
    tn_epilogue epilogue = {.dropout = next_dropout(forward, true), .residual = stream};
    tn_tensor *sum = tn_linear(forward->tape, x, layer, epilogue);
    return forward->model->config.post_norm ? normalize(forward, sum, norm) : sum;
}

static tn_tensor *attend(tn_forward *forward, tn_tensor *queries, tn_tensor *keys_values,
                         float scale, bool cross)
{
    const tn_config *config = &forward->model->config;
    tn_attention_options options = {
        .heads = config->heads,
        .kv_heads = config->kv_heads,
        .head_size = config->head_size,
        .scale = scale,
        .causal = !cross && !forward->is_encoding,
        .cross = cross,
        .dropout = next_dropout(forward, config->attention_dropout),
    };
    return tn_attention(forward->tape, queries, keys_values, forward->batch, options);
}

/* With a cache, the new keys and values join those of earlier tokens, and all are read there. */
static tn_tensor *self_attention(tn_forward *forward, tn_tensor *x, const tn_block *block,
                                 tn_tensor *cache)
{
    const tn_config *config = &forward->model->config;
    const tn_attention_settings *attention = &block->attention;
    tn_tape *tape = forward->tape;

    tn_tensor *qkv = tn_linear(tape, x, block->qkv, (tn_epilogue){0});
    if (attention->rope_table)
        tn_rope(tape, qkv, forward->batch, attention->rope_table, attention->rope_pairing,
                config->heads + config->kv_heads);
    if (cache)
        tn_kv_cache_store(tape, cache, qkv, forward->batch);
    return attend(forward, qkv, cache ? cache : qkv, attention->scale, false);
}

static tn_tensor *source_keys_values(const tn_forward *forward, const tn_block *block)
{
    return tn_linear(forward->tape, forward->encoded, block->cross_kv, (tn_epilogue){0});
}

/* A cache has the sources' keys and values already. */
static tn_tensor *cross_attention(tn_forward *forward, tn_tensor *x, const tn_block *block,
                                  tn_tensor *cache)
{
    tn_tensor *queries = tn_linear(forward->tape, x, block->cross_query, (tn_epilogue){0});
    return attend(forward, queries, cache ? cache : source_keys_values(forward, block),
                  block->attention.scale, true);
}

/* Self-attention, and cross-attention if the block has it. */
static tn_tensor *run_attention(tn_forward *forward, tn_tensor *x, const tn_block *block,
                                tn_tensor *cache)
{
    tn_tensor *h = read_stream(forward, x, block->attention_norm);
    h = self_attention(forward, h, block, cache);
    x = add_to_stream(forward, x, h, block->attention_out, block->attention_norm);

    if (block->cross_query.weight) {
        h = read_stream(forward, x, block->cross_norm);
        h = cross_attention(forward, h, block, cache);
        x = add_to_stream(forward, x, h, block->cross_out, block->cross_norm);
    }
    return x;
}

static tn_tensor *run_mlp(tn_forward *forward, tn_tensor *x, const tn_block *block)
{
    tn_tensor *h = read_stream(forward, x, block->mlp_norm);
    h = tn_linear(forward->tape, h, block->mlp_in,
                  (tn_epilogue){.activation = forward->model->config.activation,
                                .gated = forward->model->config.gated});
    return add_to_stream(forward, x, h, block->mlp_out, block->mlp_norm);
}

/* Attention, then the MLP. For each part f:
 *
 *     x = x + f(norm(x)),    or under post_norm    x = norm(x + f(x)) */
static tn_tensor *run_block(tn_forward *forward, tn_tensor *x, const tn_block *block,
                            tn_tensor *cache)
{
    return run_mlp(forward, run_attention(forward, x, block, cache), block);
}

/* After the last attention no row reads another, so those that nobody wants can be dropped. */
static tn_tensor *run_block_and_pick(tn_forward *forward, tn_tensor *x, const tn_block *block,
                                     tn_tensor *cache)
{
    x = run_attention(forward, x, block, cache);
    if (forward->batch->picked_count == 0)
        return NULL;
    return run_mlp(forward, tn_pick_rows(forward->tape, x, forward->batch), block);
}

/* Recomputing: a block keeps only its output, and runs again when backward comes to it. Dropout is
 * a function of the site, so the second run has the bits of the first. */
typedef struct block_call {
    tn_forward forward; /* as it was before the block */
    const tn_block *block;
} block_call;
_Static_assert(sizeof(block_call) <= sizeof((tn_node){0}.args.state), "a node must hold it");

static void recompute_backward(tn_tape *tape, tn_node *node)
{
    block_call call;
    memcpy(&call, node->args.state, sizeof call);
    tn_tensor *y = run_block(&call.forward, node->inputs[0], call.block, NULL);
    tn_pass_on_gradient(tape, &node->output, y);
    tn_tape_backward_to(tape, node);
}

static tn_tensor *run_block_and_forget(tn_forward *forward, tn_tensor *x, const tn_block *block)
{
    block_call call = {*forward, block};
    const tn_node *mark = forward->tape->last;
    tn_tensor *y = run_block(forward, x, block, NULL);
    if (!y->wants_gradient)
        return y;
    tn_node *node = tn_tape_fold(forward->tape, mark);
    node->backward = recompute_backward;
    node->inputs[0] = x;
    memcpy(node->args.state, &call, sizeof call);
    return &node->output;
}

/* The decoder or the encoder. Backward comes to the last block first, so that one is kept. */
static tn_tensor *run_stack(tn_forward *forward, tn_parameter *tokens, const tn_block *blocks,
                            tn_layer final_norm)
{
    const tn_config *config = &forward->model->config;
    tn_tape *tape = forward->tape;
    const tn_node *mark = tape->last;

    float scale = config->scaled_embeddings ? sqrtf((float)config->width) : 1;
    tn_tensor *x = tn_embed(tape, forward->batch, tokens, forward->model->positions, scale,
                            next_dropout(forward, config->embedding_dropout));
    for (size_t i = 0; i < config->layers; i++) {
        tn_tensor *cache = forward->cache ? &forward->cache->layers[i] : NULL;
        bool is_last = i + 1 == config->layers;
        if (forward->recompute && !is_last)
            x = run_block_and_forget(forward, x, &blocks[i]);
        else if (forward->only_picked && is_last && !forward->is_encoding)
            x = run_block_and_pick(forward, x, &blocks[i], cache);
        else
            x = run_block(forward, x, &blocks[i], cache);
        tn_tape_keep_only(tape, mark, x);
    }
    return config->post_norm || !x ? x : normalize(forward, x, final_norm);
}

static void encode_sources(tn_forward *forward)
{
    const tn_model *model = forward->model;
    tn_forward encoding = *forward;
    encoding.batch = forward->batch->sources;
    encoding.cache = NULL;
    encoding.is_encoding = true;
    forward->encoded =
        run_stack(&encoding, model->source_tokens, model->encoder_blocks, model->encoder_norm);
    forward->dropout_sites = encoding.dropout_sites;
}

tn_tensor *tn_decoder(tn_forward *forward)
{
    const tn_model *model = forward->model;
    if (model->config.has_encoder && !forward->cache)
        encode_sources(forward);
    return run_stack(forward, model->tokens, model->blocks, model->final_norm);
}

void tn_cache_sources(tn_forward *forward)
{
    const tn_model *model = forward->model;
    encode_sources(forward);
    const tn_node *mark = forward->tape->last;
    for (size_t i = 0; i < model->config.layers; i++) {
        tn_kv_cache_store(forward->tape, &forward->cache->layers[i],
                          source_keys_values(forward, &model->blocks[i]), forward->batch->sources);
        tn_tape_keep_only(forward->tape, mark, NULL);
    }
}
