/* The layout of a checkpoint, which is a safetensors file with these contents.
 *
 * Metadata:
 *     lmpipe.version    the format's version
 *     model.KEY         each of tn_config_fields that tn_config_stores
 *     lora.KEY          in an adapter: its rank, alpha and targets
 *     base.KEY          in an adapter: the path and the digest of its base
 *     note.KEY          whatever else the writer keeps; a reader may ignore these
 *
 * Tensors, in this order:
 *     NAME              each parameter: F32, BF16 or F16, [rows, columns] or [columns];
 *                       or a quantized matrix, as U8 [rows, bytes in a row].
 *                       A LoRA adapter has only its pairs.
 *     STATE.NAME        for each state buffer, each range of it that a parameter has, in F32
 *     ARRAY             F32: at most one, which the writer keeps; a reader may ignore it
 *     tokenizer         U8: the vocabulary's binary form
 *     checksums         U8: a 32-bit CRC of the header, then one of each tensor before this one */
#ifndef CHECKPOINT_CHECKPOINT_LAYOUT_H
#define CHECKPOINT_CHECKPOINT_LAYOUT_H

#include "checkpoint/checkpoint.h"

#include <stdio.h>

#define CHECKPOINT_VERSION "1"
#define CHECKPOINT_VERSION_2 "2" /* for an adapter, or if a state has a gap */
#define CHECKPOINT_VERSION_KEY "lmpipe.version"
#define CHECKPOINT_MODEL "model"
#define CHECKPOINT_NOTE "note"
#define CHECKPOINT_TOKENIZER "tokenizer"
#define CHECKPOINT_CHECKSUMS "checksums"

/* The metadata that an adapter adds. */
typedef struct checkpoint_adapter {
    tn_lora_config lora;
    tn_base_reference base;
} checkpoint_adapter;

/* Ends with one that has no name. */
extern const tn_field checkpoint_adapter_fields[];

/* The first parameter that a checkpoint of this model holds. */
static inline size_t checkpoint_first_parameter(const tn_model *model)
{
    return model->lora.rank > 0 ? model->base_count : 0;
}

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

static inline tn_shape checkpoint_shape(const tn_parameter *parameter, tn_dtype dtype)
{
    size_t columns = parameter->columns;
    if (parameter->group == TN_GROUP_VECTOR)
        return (tn_shape){1, {columns}};
    if (tn_dtype_is_quantized(dtype))
        columns = tn_dtype_bytes(dtype, columns);
    return (tn_shape){2, {parameter->rows, columns}};
}

static inline bool checkpoint_can_store(const tn_parameter *parameter, tn_dtype dtype)
{
    return tn_parameter_row_size(parameter) % tn_dtypes[dtype].block_size == 0;
}

/* The type in which a file of `dtype` keeps a parameter. Vectors and positions are small and lose
 * the most by rounding, so they stay fp32. Rows that are not whole blocks fall back to f16. */
static inline tn_dtype checkpoint_type(const tn_model *model, const tn_parameter *parameter,
                                       tn_dtype dtype)
{
    if (parameter->group == TN_GROUP_VECTOR || parameter == model->positions)
        return TN_F32;
    if (parameter == model->head.weight)
        dtype = tn_dtypes[dtype].head_type;
    return checkpoint_can_store(parameter, dtype) ? dtype : TN_F16;
}

/* As tn_checkpoint_open. It takes the file over, even if it fails. */
tn_status checkpoint_adopt(tn_safetensors *file, tn_checkpoint **checkpoint) TN_CHECKED;

/* These serve the PyTorch reference's exports too, which have no tokenizer and no checksums. */
tn_status checkpoint_read_config(const tn_safetensors *file, tn_config *config) TN_CHECKED;
tn_status checkpoint_find(const tn_safetensors *file, const char *state,
                          const tn_parameter *parameter, tn_matrix *numbers) TN_CHECKED;

#endif
