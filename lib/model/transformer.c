/* The transformer, written once and forward only. Every architecture is this code under another
 * configuration, and the tape supplies the backward pass.
 *
 * Activations are [tokens, width]: a batch's sequences laid end to end, with no padding. So one
 * forward pass serves three jobs, which differ only in the batch:
 *
 *     training   whole sequences, whose keys and values are those of the batch
 *     prefill    a prompt's tokens, whose keys and values are stored in the KV cache
 *     decode     one new token per sequence, which attends to all that the KV cache holds for it
 *
 * One batch may mix prefill and decode. */
#include "model/transformer.h"

#include <math.h>
#include <string.h>

/* Dropout sites are numbered in the order that the forward pass reaches them. */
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

static tn_norm_options norm_options(const tn_forward *forward)
{
    const tn_config *config = &forward->model->config;
    return (tn_norm_options){config->norm, (float)config->norm_epsilon,
                             config->norm_plus_one ? 1 : 0};
}

static tn_tensor *normalize(tn_forward *forward, tn_tensor *x, tn_layer layer)
{
    return tn_norm(forward->tape, x, layer, norm_options(forward), NULL);
}

/* What a sublayer reads: the residual stream, normalized unless the model is post-norm. */
static tn_tensor *sublayer_input(tn_forward *forward, tn_tensor *stream, tn_layer norm)
{
    return forward->model->config.post_norm ? stream : normalize(forward, stream, norm);
}

/* stream + dropout(linear(x)): a sublayer's output projection and residual connection.
 * If there is an `out_norm`, it comes just before the sum. */
static tn_tensor *sublayer_output(tn_forward *forward, tn_tensor *stream, tn_tensor *x,
                                  tn_layer layer, tn_layer out_norm, tn_layer norm)
{
    tn_epilogue epilogue = {.dropout = next_dropout(forward, true),
                            .residual = out_norm.weight ? NULL : stream};
    tn_tensor *sum = tn_linear(forward->tape, x, layer, epilogue);
    if (out_norm.weight)
        sum = tn_norm(forward->tape, sum, out_norm, norm_options(forward), stream);
    return forward->model->config.post_norm ? normalize(forward, sum, norm) : sum;
}

static tn_tensor *attend(tn_forward *forward, tn_tensor *queries, tn_tensor *keys_values,
                         const tn_attention_settings *settings, bool cross)
{
    const tn_config *config = &forward->model->config;
    tn_attention_options options = {
        .heads = config->heads,
        .kv_heads = config->kv_heads,
        .head_size = config->head_size,
        .scale = settings->scale,
        .window = settings->window,
        .causal = !cross && !forward->is_encoding,
        .cross = cross,
        .dropout = next_dropout(forward, config->attention_dropout),
    };
    return tn_attention(forward->tape, queries, keys_values, forward->batch, options);
}

/* One GEMM gives each token's row of
 *
 *     [ queries: heads * head_size | keys: kv_heads * head_size | values: kv_heads * head_size ]
 *
 * With fewer KV heads than heads, that is grouped-query attention (GQA). Value embeddings are added
 * to the values. QK-norm and then RoPE apply to the queries and the keys. With a KV cache, the new
 * keys and values join those of earlier tokens, and attention reads them all from there. */
static tn_tensor *self_attention(tn_forward *forward, tn_tensor *x, const tn_block *block,
                                 tn_tensor *kv_cache)
{
    const tn_config *config = &forward->model->config;
    const tn_attention_settings *attention = &block->attention;
    tn_tape *tape = forward->tape;

    tn_tensor *qkv = tn_linear(tape, x, block->qkv, (tn_epilogue){0});
    if (block->value_table)
        tn_add_token_embedding(tape, qkv, forward->batch, block->value_table);
    if (config->qk_norm)
        qkv = tn_qk_norm(tape, qkv, block->query_norm, block->key_norm, norm_options(forward),
                         config->heads);
    if (attention->rope_table)
        tn_rope(tape, qkv, forward->batch, attention->rope_table, attention->rope_pairing,
                config->heads + config->kv_heads);
    if (kv_cache)
        tn_kv_cache_store(tape, kv_cache, qkv, forward->batch);
    return attend(forward, qkv, kv_cache ? kv_cache : qkv, attention, false);
}

static tn_tensor *source_keys_values(const tn_forward *forward, const tn_block *block)
{
    return tn_linear(forward->tape, forward->encoded, block->cross_kv, (tn_epilogue){0});
}

/* A KV cache already holds the sources' keys and values. */
static tn_tensor *cross_attention(tn_forward *forward, tn_tensor *x, const tn_block *block,
                                  tn_tensor *kv_cache)
{
    tn_tensor *queries = tn_linear(forward->tape, x, block->cross_query, (tn_epilogue){0});
    return attend(forward, queries, kv_cache ? kv_cache : source_keys_values(forward, block),
                  &block->attention, true);
}

/* Self-attention, and cross-attention if the block has it. */
static tn_tensor *attention_sublayers(tn_forward *forward, tn_tensor *x, const tn_block *block,
                                      tn_tensor *kv_cache)
{
    tn_tensor *h = sublayer_input(forward, x, block->attention_norm);
    h = self_attention(forward, h, block, kv_cache);
    x = sublayer_output(forward, x, h, block->attention_out, block->attention_out_norm,
                        block->attention_norm);

    if (block->cross_query.weight) {
        h = sublayer_input(forward, x, block->cross_norm);
        h = cross_attention(forward, h, block, kv_cache);
        x = sublayer_output(forward, x, h, block->cross_out, block->cross_out_norm,
                            block->cross_norm);
    }
    return x;
}

static tn_tensor *mlp_sublayer(tn_forward *forward, tn_tensor *x, const tn_block *block)
{
    tn_tensor *h = sublayer_input(forward, x, block->mlp_norm);
    h = tn_linear(forward->tape, h, block->mlp_in,
                  (tn_epilogue){.activation = forward->model->config.activation,
                                .gated = forward->model->config.gated});
    return sublayer_output(forward, x, h, block->mlp_out, block->mlp_out_norm, block->mlp_norm);
}

/* Attention, then the MLP. For each sublayer f:
 *
 *     x = x + f(norm(x))          usually
 *     x = x + norm(f(norm(x)))    under sandwich_norm
 *     x = norm(x + f(x))          under post_norm */
static tn_tensor *run_block(tn_forward *forward, tn_tensor *x, const tn_block *block,
                            tn_tensor *kv_cache)
{
    return mlp_sublayer(forward, attention_sublayers(forward, x, block, kv_cache), block);
}

static tn_tensor *run_block_and_save(tn_forward *forward, tn_tensor *x, const tn_block *block,
                                     tn_tensor *kv_cache)
{
    const tn_node *mark = forward->tape->last;
    tn_tensor *y = run_block(forward, x, block, kv_cache);
    if (forward->saves_less)
        tn_tape_shrink(forward->tape, mark, y);
    return y;
}

/* The last block in inference. After its attention no token reads another, so only the rows whose
 * logits are wanted go on: in a prefill, one per prompt. */
static tn_tensor *run_block_and_pick(tn_forward *forward, tn_tensor *x, const tn_block *block,
                                     tn_tensor *kv_cache)
{
    x = attention_sublayers(forward, x, block, kv_cache);
    if (forward->batch->picked_count == 0)
        return NULL;
    return mlp_sublayer(forward, tn_pick_rows(forward->tape, x, forward->batch), block);
}

/* Activation checkpointing: a block keeps only its output, and is recomputed when backward reaches
 * it. Dropout's masks are a function of the site, so the second run has the bits of the first. */
typedef struct block_call {
    tn_forward forward; /* as it was before the block */
    const tn_block *block;
} block_call;
_Static_assert(sizeof(block_call) <= sizeof((tn_node){0}.args.state), "a node must hold it");

static void recompute_backward(tn_tape *tape, tn_node *node)
{
    block_call call;
    memcpy(&call, node->args.state, sizeof call);
    node->backward = NULL; /* the block's own nodes take its place */
    tn_tensor *y = run_block_and_save(&call.forward, node->inputs[0], call.block, NULL);
    y->bias = node->output.bias;
    tn_pass_on_gradient(tape, &node->output, y);
    tn_tape_backward_to(tape, node);
}

static tn_tensor *run_checkpointed_block(tn_forward *forward, tn_tensor *x, const tn_block *block)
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

/* The decoder or the encoder. Backward starts at the last block, so that is never recomputed. */
static tn_tensor *run_stack(tn_forward *forward, tn_parameter *tokens, const tn_block *blocks,
                            tn_layer final_norm)
{
    const tn_config *config = &forward->model->config;
    tn_tape *tape = forward->tape;
    const tn_node *mark = tape->last;

    float scale = config->scaled_embeddings ? sqrtf((float)config->width) : 1;
    tn_tensor *x = tn_embed(tape, forward->batch, tokens, forward->model->positions, scale,
                            next_dropout(forward, config->embedding_dropout));
    if (forward->model->ngrams)
        tn_add_ngram_embeddings(tape, x, forward->batch, forward->model->ngrams);
    for (size_t i = 0; i < config->layers; i++) {
        tn_tensor *kv_cache = forward->cache ? &forward->cache->layers[i] : NULL;
        bool is_last = i + 1 == config->layers;
        if (forward->recompute && !is_last)
            x = run_checkpointed_block(forward, x, &blocks[i]);
        else if (forward->only_picked && is_last && !forward->is_encoding)
            x = run_block_and_pick(forward, x, &blocks[i], kv_cache);
        else
            x = run_block_and_save(forward, x, &blocks[i], kv_cache);
        tn_tape_keep_only(tape, mark, x);
    }
    /* In training, rows with no target, such as a conversation's prompts, skip the output layer. */
    const tn_batch *batch = forward->batch;
    if (tape->recording && !forward->classifies_all_rows && batch->picked_count > 0 &&
        batch->picked_count < batch->rows)
        x = tn_pick_rows(tape, x, batch);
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
