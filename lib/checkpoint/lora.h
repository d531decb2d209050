/* Which matrices a LoRA adapter has, and their names.
 *
 * There is a pair for each targeted projection of the model as transformers has it, named as PEFT
 * names it: base_model.model.model.layers.0.self_attn.q_proj.lora_A.weight. */
#ifndef CHECKPOINT_LORA_H
#define CHECKPOINT_LORA_H

#include "checkpoint/slices.h"

#define TN_ALL_LINEAR "all-linear"
#define TN_LEAST_LORA_ALPHA 1e-6
#define TN_LORA_ALPHA_LIMIT 1e6

enum {
    TN_LORA_RANK_LIMIT = 1024
};

typedef struct tn_lora_config {
    size_t rank; /* 0 for no adapter */
    double alpha;
    /* TN_ALL_LINEAR, or names separated by commas. As in PEFT's target_modules, a name is that of a
     * projection, or its end after a dot. */
    const char *targets;
} tn_lora_config;

/* The model that an adapter belongs to. */
typedef struct tn_base_reference {
    const char *path; /* relative to the adapter's folder */
    uint64_t digest;
} tn_base_reference;

/* Before a model is placed: adds the pairs, and freezes all else. Does nothing for a rank of 0. */
tn_status tn_model_adapt(tn_model *model, const tn_lora_config *lora) TN_CHECKED;

/* Appends targets that give an adapted model's pairs. Equal sets of pairs give equal texts. */
tn_status tn_lora_targets(const tn_model *model, tn_buffer *targets) TN_CHECKED;

/* The same for the pairs that a file has. */
tn_status lora_targets_in(const tn_safetensors *file, const tn_model *model,
                          tn_buffer *targets) TN_CHECKED;

/* An adapted model's pairs, as PEFT stores them. `is_transposed` is PEFT's fan_in_fan_out. */
tn_status lora_slices(const tn_model *model, slice_list *list, bool *is_transposed) TN_CHECKED;

#endif
