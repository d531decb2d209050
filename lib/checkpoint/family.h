/* Model families: what transformers, llama.cpp and llm.c call a model's settings and tensors.
 * Every reader and writer of those formats is driven by a row of this table. */
#ifndef CHECKPOINT_FAMILY_H
#define CHECKPOINT_FAMILY_H

#include "checkpoint/slices.h"

/* One of tn_config_fields, and its value as a checkpoint spells it. */
typedef struct family_setting {
    const char *field, *value;
} family_setting;

/* A format's key for one of tn_config_fields. */
typedef struct family_key {
    const char *key, *field;
    bool is_synonym;  /* read, and overrides an earlier key, but never written */
    bool is_optional; /* not written if its value is 0; in GGUF it may be absent */
} family_key;

/* A config.json key that would change the arithmetic, and the one value that is implemented. */
typedef struct family_constant {
    const char *key, *json;
    bool is_written;
} family_constant;

/* Each of its lists ends with an entry of zeros. */
typedef struct model_family {
    const char *name; /* config.json's model_type */

    /* The block: an architecture, with these settings changed. A setting that has a key in
     * config.json is transformers' default for it; any other is implied by the family. */
    tn_architecture architecture;
    const family_setting *settings;

    struct {
        const char *class_name;
        const family_key *keys;
        const family_constant *constants;
        const tensor_names *tensors;
        bool has_layer_types;   /* which lists the layers that have a window */
        bool has_window_switch; /* there is no window unless use_sliding_window is true */
        bool has_no_rope_layers;
        bool has_rope_per_layer_type; /* rope_parameters has a member for each */
        bool needs_whole_heads; /* the width must be a multiple of the heads, whatever their size */
    } hugging_face;
    struct {
        const char *architecture;    /* of the families that share one, the first is read */
        const family_key *keys;      /* each follows "ARCHITECTURE." */
        void (*derive)(tn_config *); /* sets what llama.cpp works out from the keys; or NULL */
        bool has_optional_biases;    /* in qkv, attention_out and the MLP: the tensors show which */
        const tensor_names *tensors;
        tn_rope_pairing rope_pairing; /* in transformers it is always the halves */
    } gguf;
    const tensor_names *llmc_tensors; /* NULL if llm.c lacks the family */
} model_family;

/* Both fail, listing the families, if none has that name. */
tn_status family_named(const char *name, const model_family **family) TN_CHECKED;
tn_status family_of_gguf_architecture(tn_span name, const model_family **family) TN_CHECKED;

/* What the family implies, and its defaults. */
tn_status family_config(const model_family *family, tn_config *config) TN_CHECKED;

/* Whether the family's config.json can describe the model. */
tn_status family_expresses(const model_family *family, const tn_config *config,
                           bool *result) TN_CHECKED;

/* The first family that can express a model. If none can, the message names `format` and what
 * separates the model from the nearest family. */
tn_status family_of(const tn_config *config, const char *format,
                    const model_family **family) TN_CHECKED;

/* The same, for a model that llama.cpp must compute alike. */
tn_status family_for_gguf(const tn_config *config, const model_family **family) TN_CHECKED;

/* A GGUF file's settings are found in three steps:
 *
 *  1. family_gguf_defaults.
 *  2. Set the fields that the file has keys for. Its tensors give the vocabulary, whether the head
 *     is tied, and under has_optional_biases the biases.
 *  3. family_gguf_finish, with the `count` numbers of its rope_divisors tensor, or with none. It
 *     completes the configuration, and refuses divisors that Llama 3's scaling does not give. */
tn_status family_gguf_defaults(const model_family *family, tn_config *config) TN_CHECKED;
tn_status family_gguf_finish(const model_family *family, const float *divisors, size_t count,
                             tn_config *config) TN_CHECKED;

/* Whether a key is written for this model. */
bool family_writes_key(const family_key *key, const tn_config *config);

/* One number of the rope_divisors tensor. */
float family_rope_divisor(const tn_config *config, size_t pair);

/* The table, in families.c. It ends with a row that has no name. */
extern const model_family model_families[];

#endif
