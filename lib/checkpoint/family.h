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
    bool is_synonym; /* read, and overrides an earlier key, but never written */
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
    bool all_biases_or_none; /* qkv-bias and linear-bias must agree */

    struct {
        const char *class_name;
        const family_key *keys;
        const family_constant *constants;
        const tensor_names *tensors;
    } hugging_face;
    struct {
        const char *architecture;
        const family_key *keys; /* each follows "ARCHITECTURE." */
        const tensor_names *tensors;
        tn_rope_pairing rope_pairing; /* in transformers it is always the halves */
    } gguf;
    const tensor_names *llmc_tensors; /* NULL if llm.c lacks the family */
} model_family;

/* Fails, listing the families, if none has that name. */
tn_status family_named(const char *name, const model_family **family) TN_CHECKED;

/* What the family implies, and its defaults. */
tn_status family_config(const model_family *family, tn_config *config) TN_CHECKED;

/* The first family that can express a model. If none can, the message names `format` and what
 * separates the model from the nearest family. */
tn_status family_of(const tn_config *config, const char *format,
                    const model_family **family) TN_CHECKED;

/* The table, in families.c. It ends with a row that has no name. */
extern const model_family model_families[];

#endif
