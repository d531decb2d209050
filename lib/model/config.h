/* What a model is: its sizes, and the choices that tell one architecture from another. */
#ifndef MODEL_CONFIG_H
#define MODEL_CONFIG_H

#include "backend/operations.h"
#include "base/field.h"
#include "graph/batch.h"

enum {
    TN_LAYER_LIMIT = 1024,
    TN_WIDTH_LIMIT = 1 << 16,
    TN_FFN_LIMIT = 1 << 20,
    TN_CONTEXT_LIMIT = 1 << 20,
    TN_VOCABULARY_LIMIT = 1 << 24,
};

typedef enum tn_architecture {
    TN_GPT2,
    TN_QUADTRIX,
    TN_LLAMA,
    TN_ENCDEC,
    TN_SPEEDRUN,
} tn_architecture;

/* In the order of their enums; each ends with NULL. */
extern const char *const tn_architecture_names[], *const tn_norm_names[];
extern const char *const tn_activation_names[], *const tn_position_names[];
extern const char *const tn_pairing_names[];

typedef enum tn_positions {
    TN_POSITIONS_LEARNED,
    TN_POSITIONS_SINUSOIDAL,
    TN_POSITIONS_ROPE,
} tn_positions;

/* Llama 3's RoPE scaling. A pair that makes under `low` turns in the original context has its
 * frequency divided by `factor`, one that makes over `high` keeps it, and those between are
 * blended. */
typedef struct tn_llama3_scaling {
    double factor, low, high;
    size_t context;
} tn_llama3_scaling;

/* Ways to slow RoPE's rotations, which lengthen a model's context. A factor of 0 means unused. */
typedef struct tn_rope_scaling {
    double linear_factor; /* divides every frequency */
    tn_llama3_scaling llama3;
} tn_rope_scaling;

typedef struct tn_config {
    /* Only a name and an initialization. The other members say what the model computes. */
    tn_architecture architecture;
    size_t vocabulary, context, layers, width, ffn, heads, kv_heads, head_size;
    tn_norm_kind norm;
    double norm_epsilon;
    tn_activation activation;
    bool gated; /* the MLP is a GLU: with SiLU that is SwiGLU, and with a GELU, GeGLU */
    tn_positions positions;
    tn_rope_pairing rope_pairing;
    double position_base; /* RoPE's theta, or the sinusoids' base */
    tn_rope_scaling rope_scaling;
    size_t nope_every; /* if n, every nth layer has no RoPE (NoPE); 0 for none */
    /* Sliding-window attention: a token sees this many, itself included; 0 for all. The layers
     * before `window_from` see all, and so does every `global_every`th, unless that is 0. */
    size_t window, window_from, global_every;
    double window_position_base; /* if not 0, layers with a window use this base, and no scaling */
    size_t attention_scalar;     /* scores are divided by its square root; 0 stands for head_size */
    bool norm_bias, qkv_bias, attention_out_bias, head_bias;
    bool linear_bias;       /* in the MLP, and usually in attention's output too */
    bool qk_norm;           /* each head of the queries and keys is normalized, before RoPE */
    bool sandwich_norm;     /* a sublayer's output is normalized too, before the residual sum */
    bool norm_plus_one;     /* norms multiply by 1 + weight */
    bool tied;              /* the head and the encoder share the token embedding */
    bool embedding_dropout; /* dropout applies to the embeddings too */
    bool attention_dropout; /* and to attention's probabilities */
    bool scaled_embeddings; /* a token's embedding is multiplied by sqrt(width) */
    bool post_norm;         /* norms follow the residual sums, and there is no final one */
    bool has_encoder;       /* of `layers` more blocks; the decoder's blocks attend to its output */
    bool value_embeddings;  /* each block adds a token's row of its own table to the values */
    tn_ngrams ngrams;       /* whose embeddings are added to the token's */
} tn_config;

/* Every member, by the name that a checkpoint gives it: the rows of model/config_table.h, and then
 * one that has no name. */
extern const tn_field tn_config_fields[];

enum {
    /* A checkpoint must give this many of the first fields. Others default to the architecture's.
     */
    TN_REQUIRED_CONFIG_FIELDS = 20,
    /* This many are always written. A later one is written only if it is not 0 or implied, so a
     * model that does not use it still opens in releases that do not know it. */
    TN_STORED_CONFIG_FIELDS = 24,
};

/* NULL if there is none of that name. */
const tn_field *tn_config_field(const char *name);

/* As tn_field_parse, and sets what the value implies: an architecture resets every other member,
 * an activation says whether the MLP is gated, and linear-bias sets attention-out-bias. So fields
 * are parsed in the table's order. */
tn_status tn_config_parse(const tn_field *field, const char *text, tn_config *config) TN_CHECKED;

/* Whether two configurations have the same value in a field. */
bool tn_config_agree(const tn_field *field, const tn_config *one, const tn_config *other);

/* Whether a checkpoint of this configuration holds the field. */
bool tn_config_stores(const tn_field *field, const tn_config *config);

/* How an architecture draws its blocks' matrices: by default with GPT-2's deviation of 0.02. */
typedef struct tn_initialization {
    bool glorot; /* the deviation is sqrt(2 / (inputs + outputs)) instead */
    /* Matrices that add to the residual stream are divided by sqrt(2 * layers), as in GPT-2, which
     * keeps the stream's variance the same at any depth. */
    bool scales_residuals;
} tn_initialization;

tn_initialization tn_initialization_of(tn_architecture architecture);

/* An architecture's choices, with all sizes 0. */
tn_config tn_config_of(tn_architecture architecture);

/* Gives the usual values to those of kv_heads, head_size and ffn that are 0, then checks that the
 * sizes fit together. A failure is TN_ERROR_ARGUMENT. Of the settings that describe one pattern of
 * layers it leaves the simplest, so that equal models have equal configurations. */
tn_status tn_config_complete(tn_config *config) TN_CHECKED;

/* Layers are counted from 0. */
bool tn_layer_has_window(const tn_config *config, size_t layer);
bool tn_layer_has_rope(const tn_config *config, size_t layer);

/* These find the settings that give each layer its flag, or return false if there are none. */
bool tn_config_fit_windows(tn_config *config, const bool *has_window);
bool tn_config_fit_rope(tn_config *config, const bool *has_rope);

static inline size_t tn_config_kv_width(const tn_config *config)
{
    return config->kv_heads * config->head_size;
}

#endif
