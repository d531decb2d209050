/* The layout of a checkpoint, which is a safetensors file with these contents.
 *
 * Metadata:
 *     lmpipe.version    the format's version
 *     model.KEY         each of tn_config_fields
 *     note.KEY          whatever else the writer keeps; a reader may ignore these
 *
 * Tensors, in this order:
 *     NAME              each parameter: F32, BF16 or F16, [rows, columns] or [columns]
 *     STATE.NAME        for each state buffer, each parameter's part of it, in F32
 *     tokenizer         U8: the vocabulary's binary form
 *     checksums         U8: a 32-bit CRC of the header, then one of each tensor before this one */
#ifndef FORMAT_CHECKPOINT_LAYOUT_H
#define FORMAT_CHECKPOINT_LAYOUT_H

#include "format/safetensors.h"
#include "graph/parameter.h"

#include <stdio.h>

#define CHECKPOINT_VERSION "1"
#define CHECKPOINT_VERSION_KEY "lmpipe.version"
#define CHECKPOINT_MODEL "model"
#define CHECKPOINT_NOTE "note"
#define CHECKPOINT_TOKENIZER "tokenizer"
#define CHECKPOINT_CHECKSUMS "checksums"

typedef struct checkpoint_name {
    char text[128];
} checkpoint_name;

/* "PREFIX.NAME", or "NAME" if the prefix is NULL. */
static inline checkpoint_name checkpoint_join(const char *prefix, const char *name)
{
    checkpoint_name joined;
    snprintf(joined.text, sizeof joined.text, "%s%s%s", prefix ? prefix : "", prefix ? "." : "",
             name);
    return joined;
}

static inline tn_shape checkpoint_shape(const tn_parameter *parameter)
{
    if (parameter->group == TN_GROUP_VECTOR)
        return (tn_shape){1, {parameter->columns}};
    return (tn_shape){2, {parameter->rows, parameter->columns}};
}

#endif
