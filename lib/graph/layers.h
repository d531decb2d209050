/* The operations that a model is written in. Each runs the backend's forward function at once and
 * leaves on the tape what backward will need. backend/operations.h has the formulas. */
#ifndef GRAPH_LAYERS_H
#define GRAPH_LAYERS_H

#include "graph/tape.h"

/* `positions` may be NULL. */
tn_tensor *tn_embed(tn_tape *tape, const tn_batch *batch, tn_parameter *tokens,
                    tn_parameter *positions, float scale, tn_dropout dropout);

/* These add rows of a table to the last columns of x: each token's row, or one for each of the
 * n-grams that end with it. They work in place, so nothing else may have used x. */
void tn_add_token_embedding(tn_tape *tape, tn_tensor *x, const tn_batch *batch,
                            tn_parameter *table);
void tn_add_ngram_embeddings(tn_tape *tape, tn_tensor *x, const tn_batch *batch,
                             tn_parameter *table);

typedef struct tn_norm_options {
    tn_norm_kind kind;
    float epsilon, weight_offset;
} tn_norm_options;

/* norm(x), plus `residual` unless that is NULL. */
tn_tensor *tn_norm(tn_tape *tape, tn_tensor *x, tn_layer layer, tn_norm_options options,
                   tn_tensor *residual);

/* QK-norm. Each row is `heads` queries, then keys, then as many values. Each head of the queries
 * and of the keys is normalized by itself, and the values pass through. Nothing else may use qkv:
 * its gradient is written over. */
tn_tensor *tn_qk_norm(tn_tape *tape, tn_tensor *qkv, tn_parameter *query_weight,
                      tn_parameter *key_weight, tn_norm_options options, size_t heads);

/* What is fused into a linear layer's GEMM, and applied while its result is in cache. */
typedef struct tn_epilogue {
    tn_activation activation;
    bool gated;
    tn_dropout dropout;
    tn_tensor *residual;
    bool float_output;
    float *logits;        /* with float_output: memory for y, in place of the tape's; or NULL */
    size_t logits_stride; /* 0 if they are dense */
} tn_epilogue;

tn_tensor *tn_linear(tn_tape *tape, tn_tensor *x, tn_layer layer, tn_epilogue epilogue);

/* RoPE on the first `heads` heads of each row, in place, so nothing else may have used x. The table
 * is [context, head_size]. */
void tn_rope(tn_tape *tape, tn_tensor *x, const tn_batch *batch, const tn_parameter *table,
             tn_rope_pairing pairing, size_t heads);

typedef struct tn_attention_options {
    size_t heads, kv_heads, head_size;
    float scale;
    bool causal;
    size_t window; /* 0 for none */
    bool cross;    /* the keys are those of each sequence's source */
    tn_dropout dropout;
} tn_attention_options;

/* A row of `queries` starts with its query, and a row of `keys_values` ends with its key and its
 * value. So the two may be one tensor. Nothing else may use either: their gradients are written
 * over. */
tn_tensor *tn_attention(tn_tape *tape, tn_tensor *queries, tn_tensor *keys_values,
                        const tn_batch *batch, tn_attention_options options);

/* The batch's picked rows of x. Nothing else may use x: its gradient is written over. */
tn_tensor *tn_pick_rows(tn_tape *tape, tn_tensor *x, const tn_batch *batch);

/* Where the backward pass starts: adds the batch's losses to *total, on the device, and leaves the
 * gradients of the scaled loss in x and in the layer, where they are wanted. x has all the batch's
 * rows, or only the picked ones. `row_weights` is NULL, or has one for each of them. */
void tn_classify_and_differentiate(tn_tape *tape, tn_tensor *x, tn_layer layer,
                                   const tn_batch *batch, float smoothing, const float *row_weights,
                                   double *total);

/* The rest are for inference, and carry no gradient. */

/* Copies the end of each row, its key and value, to its place in a KV cache. */
void tn_kv_cache_store(tn_tape *tape, const tn_tensor *cache, const tn_tensor *keys_values,
                       const tn_batch *batch);

/* On the device, for each picked row. */
typedef struct tn_scores {
    const float *losses;
    const int32_t *best;
} tn_scores;

tn_scores tn_classify(tn_tape *tape, const tn_tensor *picked, tn_layer layer,
                      const tn_batch *batch);

#endif
