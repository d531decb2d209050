/* A LoRA adapter as a source: it is its base's source, with the adapter attached. */
#ifndef CHECKPOINT_ADAPTER_H
#define CHECKPOINT_ADAPTER_H

#include "checkpoint/source.h"

#define PEFT_CONFIG "adapter_config.json"
#define PEFT_WEIGHTS "adapter_model.safetensors"

/* Adapters are small, so one is read whole, and its files are not needed again. */
struct tn_adapter {
    char *path, *targets;
    tn_lora_config lora;
    tn_model *model; /* the table of the base's parameters and the pairs, on no device */
    float *weights;  /* the pairs, in that table's flat layout */
};

void adapter_free(tn_adapter *adapter);

/* Both open the base, from `base` unless that is NULL, and attach the adapter to it. */
tn_status adapter_open_checkpoint(const tn_checkpoint *checkpoint, const char *base,
                                  tn_source **source) TN_CHECKED;
tn_status peft_open(const char *folder, const char *base, tn_source **source) TN_CHECKED;

/* For those two. */

/* Opens a model that is no adapter. */
tn_status adapter_open_base(const char *path, const char *base, tn_source **source) TN_CHECKED;
/* `vocab` replaces the base's tokenizer, unless it is NULL. The weights are left zero. */
tn_status adapter_attach(tn_source *source, const char *path, const tn_lora_config *lora,
                         const tn_vocab *vocab) TN_CHECKED;

/* Adds scale b a to one row of the parameter at that index. */
void adapter_merge_row(const tn_adapter *adapter, size_t index, size_t row, float *values);

/* Sets the pairs of a placed model that has the same ones. */
tn_status adapter_load_weights(const tn_adapter *adapter, tn_model *model) TN_CHECKED;

/* Refuses to write over an adapter's base, or a PEFT folder of anything but one adapter. */
tn_status adapter_check_target(const tn_source *source, const tn_target *target) TN_CHECKED;

bool peft_recognises(const char *folder);
tn_status peft_print_config(const tn_source *source, tn_buffer *text) TN_CHECKED;
tn_status peft_write_weights(const conversion *job, tn_output *output) TN_CHECKED;

#endif
