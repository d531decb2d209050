/* A checkpoint, loaded to be run. */
#ifndef COMMON_MODEL_H
#define COMMON_MODEL_H

#include "checkpoint/checkpoint.h"
#include "common/options.h"

typedef struct loaded_model {
    const char *path;
    tn_checkpoint *checkpoint;
    const tn_vocab *vocab;
    tn_device *device;
    tn_model *model;
} loaded_model;

typedef enum verification {
    VERIFY_ALWAYS,
    VERIFY_IF_QUICK, /* only a file so small that reading all of it goes unnoticed */
} verification;

tn_status load_model(const char *path, const tn_device_request *request, verification verify,
                     loaded_model *loaded) TN_CHECKED;
void loaded_model_release(loaded_model *loaded);

/* clang-format off */
#define CONTEXT_OPTION(type, member, ...) \
    {TN_COUNT_FIELD("context", type, member, 1, INFINITY), .value_name = "N", \
     .help = "tokens that the model sees (default: all it can)", __VA_ARGS__}
/* clang-format on */

/* Replaces a --context of 0 with the model's, and refuses a longer one. */
tn_status settle_context(const loaded_model *loaded, size_t *context) TN_CHECKED;

/* Fails unless the tokens in the file called `name` were made by the model's own tokenizer. */
tn_status check_tokenizer(const loaded_model *loaded, const tn_vocab *vocab,
                          const char *name) TN_CHECKED;

#endif
