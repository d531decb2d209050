/* The transformer, written once and forward only. Every architecture is this code under another
 * configuration, and the tape supplies the backward pass. */
#include "model/transformer.h"

static tn_dropout next_dropout(tn_forward *forward)
{
    const tn_batch_arrays *batch = &forward->batch->on_device;
    return (tn_dropout){
        .rate = forward->dropout,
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

/* residual + dropout(linear(x)): how each half of a block rejoins the residual stream. */
static tn_tensor *add_to_stream(tn_forward *forward, tn_tensor *residual, tn_tensor *x,
                                tn_layer layer)
{
    tn_epilogue epilogue = {.dropout = next_dropout(forward), .residual = residual};
    return tn_linear(forward->tape, x, layer, epilogue);
}

/* With a cache, the new keys and values join those of earlier tokens, and all are read there. */
static tn_tensor *self_attention(tn_forward *forward, tn_tensor *x, tn_layer projection,
                                 tn_tensor *cache)
{
    const tn_config *config = &forward->model->config;
    tn_tape *tape = forward->tape;

    tn_tensor *qkv = tn_linear(tape, x, projection, (tn_epilogue){0});
    if (config->positions == TN_POSITIONS_ROTARY)
        tn_rotate(tape, qkv, forward->batch, forward->model->angles,
                  config->heads + config->kv_heads, config->head_size);
    if (cache)
        tn_remember(tape, cache, qkv, forward->batch);
    tn_attention_options options = {
        .heads = config->heads,
        .kv_heads = config->kv_heads,
        .head_size = config->head_size,
        .causal = true,
        .dropout = next_dropout(forward),
    };
    return tn_attention(tape, qkv, cache ? cache : qkv, forward->batch, options);
}

/*     x += attention(norm(x))
 *     x += mlp(norm(x)) */
static tn_tensor *run_block(tn_forward *forward, tn_tensor *x, const tn_block *block,
                            tn_tensor *cache)
{
    tn_tensor *h = normalize(forward, x, block->attention_norm);
    h = self_attention(forward, h, block->qkv, cache);
    x = add_to_stream(forward, x, h, block->attention_out);

    h = normalize(forward, x, block->mlp_norm);
    h = tn_linear(forward->tape, h, block->mlp_in,
                  (tn_epilogue){.activation = forward->model->config.activation});
    return add_to_stream(forward, x, h, block->mlp_out);
}

tn_tensor *tn_decoder(tn_forward *forward)
{
    const tn_model *model = forward->model;
    tn_tape *tape = forward->tape;
    const tn_node *mark = tape->last;

    tn_dropout dropout = next_dropout(forward);
    if (!model->config.embedding_dropout)
        dropout.rate = 0;
    tn_tensor *x = tn_embed(tape, forward->batch, model->tokens, model->positions, 1, dropout);
    for (size_t i = 0; i < model->config.layers; i++) {
        tn_tensor *cache = forward->cache ? &forward->cache->layers[i] : NULL;
        x = run_block(forward, x, &model->blocks[i], cache);
        tn_tape_keep_only(tape, mark, x);
    }
    return normalize(forward, x, model->final_norm);
}
