/* The layers of a neural network, and its loss. See tn_nn_linear(3).
 *
 * A layer has no state: its weights are tensors like any others. A bias may be NULL. */
#ifndef TENSOR_NN_H
#define TENSOR_NN_H

#include <tensor/tensor.h>

#ifdef __cplusplus
extern "C" {
#endif

/* [entries, width] table, ids of that shape -> [shape..., width] */
tn_tensor *tn_nn_embedding(tn_graph *graph, tn_tensor *table, size_t rank, const size_t *shape,
                           const int32_t *ids);

/* [..., inputs] x, [outputs, inputs] weight, [outputs] bias -> [..., outputs] */
tn_tensor *tn_nn_linear(tn_graph *graph, tn_tensor *x, tn_tensor *weight, tn_tensor *bias);

/* [..., width] x, [width] weight and bias -> [..., width] */
tn_tensor *tn_nn_layer_norm(tn_graph *graph, tn_tensor *x, tn_tensor *weight, tn_tensor *bias,
                            float epsilon);
tn_tensor *tn_nn_rms_norm(tn_graph *graph, tn_tensor *x, tn_tensor *weight, float epsilon);

tn_tensor *tn_nn_dropout(tn_graph *graph, tn_tensor *x, float rate);

/* Rotary positions, on [..., positions, heads * head_size]. */
tn_tensor *tn_nn_rotary(tn_graph *graph, tn_tensor *x, size_t heads, size_t first_position,
                        float base);

typedef struct tn_nn_attention_options {
    size_t size;
    size_t heads;
    const size_t *key_counts; /* for each sequence, the keys before its padding; or NULL */
    int causal;
    float dropout;
} tn_nn_attention_options;
/* clang-format off */
#define TN_NN_ATTENTION_OPTIONS_INIT {sizeof(tn_nn_attention_options), 1, NULL, 0, 0}
/* clang-format on */

/* [..., queries, heads * head_size] q, [..., keys, kv_heads * head_size] k and v -> as q */
tn_tensor *tn_nn_attention(tn_graph *graph, tn_tensor *q, tn_tensor *k, tn_tensor *v,
                           const tn_nn_attention_options *options);

/* [..., classes] logits, one target a row -> the mean loss. A target of -1 leaves its row out. */
tn_tensor *tn_nn_cross_entropy(tn_graph *graph, tn_tensor *logits, const int32_t *targets,
                               size_t count, float smoothing);

#ifdef __cplusplus
}
#endif

#endif
