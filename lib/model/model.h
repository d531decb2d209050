/* A model: its configuration, and the table of its parameters. weights.h gives them values. */
#ifndef MODEL_MODEL_H
#define MODEL_MODEL_H

#include "graph/device.h"
#include "graph/parameter.h"
#include "model/config.h"

/* How one layer's self-attention differs from another's. */
typedef struct tn_attention_settings {
    const tn_parameter *rope_table; /* NULL for a layer without RoPE */
    tn_rope_pairing rope_pairing;
    float scale; /* of the scores, before the softmax */
} tn_attention_settings;

typedef struct tn_block {
    tn_attention_settings attention;
    tn_layer attention_norm, qkv, attention_out;
    tn_layer cross_norm, cross_query, cross_kv, cross_out; /* in a decoder that has an encoder */
    tn_layer mlp_norm, mlp_in, mlp_out;
} tn_block;

typedef struct tn_range {
    size_t start, count;
} tn_range;

typedef struct tn_model {
    tn_config config;

    tn_parameter *parameters;
    size_t parameter_count;
    size_t weight_count; /* the numbers in all of them: "124M parameters" */

    /* The same parameters, by role. */
    tn_parameter *tokens;
    tn_parameter *positions;     /* learned, `position_table`, or NULL under RoPE */
    tn_parameter position_table; /* sinusoids or RoPE's angles: frozen, and in no checkpoint */
    tn_block *blocks;
    tn_layer final_norm, head; /* no final norm under post_norm */

    /* The encoder's, if there is one. It shares the positions. */
    tn_parameter *source_tokens;
    tn_block *encoder_blocks;
    tn_layer encoder_norm;

    /* The flat layout of the trainable parameters, which weights, gradients and optimizer state
     * share: one group after another, with zeros between parameters to align each. */
    tn_range groups[TN_GROUP_COUNT];
    size_t flat_size;

    /* On the device, once placed there. The flat buffers are NULL if nothing trains. */
    tn_device *device;
    float *weights, *gradients; /* [flat_size] */
    uint16_t *rounded;          /* [flat_size] if the device's weight_type is bf16 */
} tn_model;

/* Makes the table alone, which is quick and small for any configuration. Every parameter in it is
 * trainable. */
tn_status tn_model_create(const tn_config *config, tn_model **model) TN_CHECKED;
/* Before the model is placed: freezes the parameters whose names match a pattern of fnmatch(3),
 * with FNM_EXTMATCH. For inference that is "*". */
void tn_model_freeze(tn_model *model, const char *pattern);
/* The device must still be open. */
void tn_model_free(tn_model *model);
TN_OWNABLE(tn_model);

#endif
