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
    float scale;   /* of the scores, before the softmax */
    size_t window; /* 0 for none */
} tn_attention_settings;

typedef struct tn_block {
    tn_attention_settings attention;
    tn_layer attention_norm, qkv, attention_out;
    tn_parameter *query_norm, *key_norm;                   /* under qk_norm */
    tn_parameter *value_table;                             /* under value_embeddings */
    tn_layer cross_norm, cross_query, cross_kv, cross_out; /* in a decoder that has an encoder */
    tn_layer mlp_norm, mlp_in, mlp_out;
    tn_layer attention_out_norm, cross_out_norm, mlp_out_norm; /* under sandwich_norm */
} tn_block;

typedef struct tn_range {
    size_t start, count;
} tn_range;

/* What all of a LoRA adapter's pairs have in common. Their product is scaled by alpha / rank. */
typedef struct tn_lora_shape {
    size_t rank; /* 0 if there is no adapter */
    double alpha;
} tn_lora_shape;

enum {
    TN_MAIN_POSITIONS,
    TN_WINDOW_POSITIONS, /* for layers with a window, if they have a RoPE base of their own */
    TN_POSITION_TABLES,
};

typedef struct tn_mapped_file {
    const struct tn_mapping *mapping;
    const char *path;
} tn_mapped_file;

typedef struct tn_model {
    tn_config config;

    tn_parameter *parameters;
    size_t parameter_count;
    size_t base_count;   /* of those parameters; any that follow are a LoRA adapter's */
    size_t weight_count; /* the numbers in all of them: "124M parameters" */
    tn_lora_shape lora;

    /* The same parameters, by role. */
    tn_parameter *tokens;
    tn_parameter *ngrams;    /* or NULL */
    tn_parameter *positions; /* learned, the table of sinusoids, or NULL under RoPE */
    /* Sinusoids or RoPE's angles: frozen, and in no checkpoint. An unused one has no columns. They
     * have only the rows that tn_model_reach has asked for. */
    tn_parameter position_tables[TN_POSITION_TABLES];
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

    /* The files that frozen parameters read. */
    const tn_mapped_file *files;
    size_t file_count;
} tn_model;

/* Makes the table alone, which is quick and small for any configuration. Every parameter in it is
 * trainable. */
tn_status tn_model_create(const tn_config *config, tn_model **model) TN_CHECKED;
/* Before the model is placed: freezes the parameters whose names match a pattern of fnmatch(3),
 * with FNM_EXTMATCH. For inference that is "*". */
void tn_model_freeze(tn_model *model, const char *pattern);
/* Adds a pair, NAME.lora_A.weight and NAME.lora_B.weight, for some rows of a block's matrix. A
 * matrix takes up to TN_ROW_BLOCKS pairs, in the order of its rows. tn_model_freeze must follow. */
void tn_model_add_lora(tn_model *model, const tn_parameter *adapted, tn_range rows,
                       const char *prefix, const char *name, tn_lora_shape shape);
/* Frees what the backend has made of a frozen parameter's value, as when that changes. */
void tn_model_forget_packed(const tn_model *model, tn_parameter *parameter);
/* The device must still be open. */
void tn_model_free(tn_model *model);
TN_OWNABLE(tn_model);

#endif
