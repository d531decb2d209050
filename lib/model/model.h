/* A model: its configuration, and the table of its parameters. weights.h gives them values. */
#ifndef MODEL_MODEL_H
#define MODEL_MODEL_H

#include "graph/device.h"
#include "graph/parameter.h"
#include "model/config.h"

typedef struct tn_block {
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
    size_t weight_count; /* the number of parameters, as people count them */

    /* The same parameters, by their jobs. */
    tn_parameter *tokens;
    tn_parameter *positions; /* learned, `sinusoids`, or NULL */
    tn_block *blocks;
    tn_layer final_norm, head; /* no final norm under post_norm */

    /* The encoder's, if there is one. It shares the positions. */
    tn_parameter *source_tokens;
    tn_block *encoder_blocks;
    tn_layer encoder_norm;

    /* The flat layout, which weights, gradients and optimizer state share: one group after another,
     * with zeros between parameters to align each. */
    tn_range groups[TN_GROUP_COUNT];
    size_t flat_size;

    /* On the device, once placed there. */
    tn_device *device;
    float *weights;    /* [flat_size] for training */
    float *gradients;  /* [flat_size] for training */
    uint16_t *rounded; /* [flat_size] for training, where the device's weight_type is bf16 */
    void **copies;     /* [parameter_count] for inference: those not read from a mapped file */
    float *angles;     /* the table of positions.h, unless they are learned */
    tn_parameter sinusoids;
} tn_model;

/* Makes the table alone, which is quick and small for any configuration. */
tn_status tn_model_create(const tn_config *config, tn_model **model) TN_CHECKED;
/* The device must still be open. */
void tn_model_free(tn_model *model);
TN_OWNABLE(tn_model);

#endif
