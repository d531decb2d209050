/* ggml's types that are read but not computed with. A matrix of one is widened when it is loaded.
 */
#ifndef CHECKPOINT_GGUF_WIDEN_H
#define CHECKPOINT_GGUF_WIDEN_H

#include "base/dtype.h"
#include "base/error.h"

typedef struct widened_type {
    uint32_t gguf_type;
    size_t block_size, block_bytes;
    tn_dtype dtype; /* what it becomes */
    void (*widen_block)(float *to, const uint8_t *block);
} widened_type;

/* Finds one of ggml's codes among our types, with *widened NULL, or else among these. A failure
 * names the type. */
tn_status gguf_find_type(uint32_t code, tn_dtype *dtype, const widened_type **widened) TN_CHECKED;

#endif
