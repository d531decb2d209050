/* The inside of the public model handle: a model in any format, loaded on a device. */
#ifndef LM_LM_H
#define LM_LM_H

#include "base/handle.h"
#include "checkpoint/convert.h"

#include <tensor/lm.h>

typedef enum tn_verification {
    TN_VERIFY_ALWAYS,
    TN_VERIFY_IF_QUICK, /* only a file so small that reading all of it goes unnoticed */
} tn_verification;

struct tn_lm {
    tn_handle handle;

    tn_device_request request;
    size_t context; /* 0 for the model's, until it is open */
    tn_verification verify;
    const char *base;   /* of an adapter; NULL for the one that it names */
    tn_model_format to; /* what tn_lm_save writes, if it was set */

    char *path;
    tn_source *source;
    tn_config config; /* a copy, for the properties */
    const tn_vocab *vocab;
    tn_tokenizer *tokenizer;
    tn_device *device;
    tn_model *model;

    /* What tn_lm_generate keeps from call to call. */
    struct tn_lm_generation *generation;
    void (*free_generation)(struct tn_lm_generation *);
};
TN_OWNABLE(tn_lm);

/* Fails unless the tokens in the file called `name` were made by the model's own tokenizer. */
tn_status tn_lm_check_vocab(const tn_lm *lm, const tn_vocab *vocab, const char *name) TN_CHECKED;

#endif
