/* Building the header of a GGUF file: its metadata keys and values.
 *
 * As on the tape, the first failure is kept and later calls do nothing, so that a list of settings
 * reads as one. */
#ifndef CHECKPOINT_GGUF_H
#define CHECKPOINT_GGUF_H

#include "tokenizer/vocab.h"

/* In the order of their codes. */
typedef enum gguf_type {
    GGUF_U8,
    GGUF_I8,
    GGUF_U16,
    GGUF_I16,
    GGUF_U32,
    GGUF_I32,
    GGUF_F32,
    GGUF_BOOL,
    GGUF_STRING,
    GGUF_ARRAY,
    GGUF_U64,
    GGUF_I64,
    GGUF_F64,
} gguf_type;

/* Starts as {0}. */
typedef struct gguf_header {
    tn_buffer bytes;
    uint64_t key_count;
    tn_status status;
} gguf_header;

void gguf_put_bytes(gguf_header *header, const void *data, size_t size);
void gguf_put_u32(gguf_header *header, uint32_t value);
void gguf_put_u64(gguf_header *header, uint64_t value);
void gguf_put_string(gguf_header *header, tn_span text);

/* The key is "PREFIX.NAME". */
void gguf_set_count(gguf_header *header, const char *prefix, const char *name, size_t value);
void gguf_set_real(gguf_header *header, const char *prefix, const char *name, double value);
void gguf_set_flag(gguf_header *header, const char *prefix, const char *name, bool value);
void gguf_set_text(gguf_header *header, const char *prefix, const char *name, tn_span value);
/* The elements are to be put next. */
void gguf_set_array(gguf_header *header, const char *prefix, const char *name, gguf_type type,
                    size_t count);

/* All of a tokenizer's keys, for a model with `rows` tokens. */
tn_status gguf_set_tokenizer(gguf_header *header, const tn_vocab *vocab, size_t rows) TN_CHECKED;

void gguf_header_release(gguf_header *header);

#endif
