/* The inside of a source, for the formats that fill one in or write one out. */
#ifndef CHECKPOINT_SOURCE_H
#define CHECKPOINT_SOURCE_H

#include "checkpoint/checkpoint.h"
#include "checkpoint/convert.h"
#include "checkpoint/family.h"
#include "checkpoint/gguf_widen.h"

typedef struct tn_adapter tn_adapter;

struct tn_source {
    const char *kind;
    char *path;
    bool is_folder;
    tn_model *model; /* on no device: its parameters' values lie in the mapped files */
    bool transposed; /* the blocks' matrices are stored as [columns, rows] */
    /* For each parameter's row blocks: NULL, or the type that is really there. */
    const widened_type *(*widened)[TN_ROW_BLOCKS];
    const tn_vocab *vocab; /* the checkpoint's, its own, or NULL */
    tn_vocab *own_vocab;
    tn_adapter *adapter; /* or NULL; all but this, the kind and the tokenizer is then its base's */
    tn_source *next;     /* another, to be averaged with this one */

    /* What the values point into. */
    tn_checkpoint *checkpoint;
    tn_safetensors **files;
    size_t file_count, file_capacity;
    tn_mapping mapping;
    tn_mapped_file *mapped; /* lists the files of those three */
    size_t mapped_count;

    /* Transposed and widened blocks that a model reads. */
    void **copies;
    size_t copy_count, copy_capacity;
};

/* For readers. */

/* Opens a model without verifying it, and refuses an adapter. */
tn_status source_open_base(const char *path, tn_source **source) TN_CHECKED;
bool source_folder_has(const char *folder, const char *name);
/* `whose` names the first in the message. */
tn_status source_check_same_config(const tn_config *first, const tn_config *other,
                                   const char *whose) TN_CHECKED;

tn_status source_add_file(tn_source *source, const char *path, tn_safetensors **file) TN_CHECKED;
tn_status source_set_config(tn_source *source, const tn_config *config) TN_CHECKED;
void source_set_slice(tn_source *source, const model_slice *slice, tn_matrix numbers);
void source_set_widened_slice(tn_source *source, const model_slice *slice, tn_matrix numbers,
                              const widened_type *type);

tn_status native_open(tn_source *source, const char *path) TN_CHECKED;
tn_status hugging_face_open(tn_source *source, const char *folder) TN_CHECKED;
tn_status gguf_open(tn_source *source) TN_CHECKED;
bool llmc_recognises(tn_span file);
tn_status llmc_open(tn_source *source) TN_CHECKED;

/* For writers. */

typedef struct conversion {
    const tn_source *source;
    const tn_target *target;
} conversion;

/* Fails if a file that the values are read from has changed. */
tn_status source_check_files(const tn_source *source) TN_CHECKED;

/* One row of the parameter at that index, with any adapter merged in. */
void source_read_row(const tn_source *source, size_t index, size_t row, float *values);
/* The same row where it lies, if it is stored in that type; or else NULL. */
const void *source_find_row(const tn_source *source, size_t index, size_t row, tn_dtype dtype);

/* Appends a slice's numbers to the output, and adds the bytes to *crc unless that is NULL. */
tn_status write_slice(const conversion *job, const model_slice *slice, tn_dtype dtype,
                      tn_output *output, uint32_t *crc) TN_CHECKED;

tn_status native_write(const conversion *job) TN_CHECKED;
tn_status hugging_face_write(const conversion *job) TN_CHECKED;
tn_status gguf_write(const conversion *job) TN_CHECKED;
tn_status llmc_write(const conversion *job) TN_CHECKED;

#endif
