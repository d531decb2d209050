/* The inside of a source, for the formats that fill one in or write one out. */
#ifndef CHECKPOINT_SOURCE_H
#define CHECKPOINT_SOURCE_H

#include "checkpoint/checkpoint.h"
#include "checkpoint/convert.h"
#include "checkpoint/family.h"

struct tn_source {
    const char *kind;
    bool is_folder;
    tn_model *model; /* on no device: its parameters' values lie in the mapped files */
    bool transposed; /* the blocks' matrices are stored as [columns, rows] */
    tn_vocab *vocab;
    tn_source *next; /* another, to be averaged with this one */

    /* What the values point into. */
    tn_checkpoint *checkpoint;
    tn_safetensors **files;
    size_t file_count, file_capacity;
    tn_mapping mapping;
};

/* For readers. */

tn_status source_add_file(tn_source *source, const char *path, tn_safetensors **file) TN_CHECKED;
tn_status source_set_config(tn_source *source, const tn_config *config) TN_CHECKED;
void source_set_slice(tn_source *source, const model_slice *slice, tn_matrix numbers);

tn_status native_open(tn_source *source, const char *path) TN_CHECKED;
tn_status hugging_face_open(tn_source *source, const char *folder) TN_CHECKED;
bool llmc_recognises(tn_span file);
tn_status llmc_open(tn_source *source) TN_CHECKED;

/* For writers. */

typedef struct conversion {
    const tn_source *source;
    const tn_target *target;
} conversion;

/* Fails if a file that the values are read from has changed. */
tn_status source_check_files(const tn_source *source) TN_CHECKED;

/* Appends a slice's numbers to the output, and adds the bytes to *crc unless that is NULL. */
tn_status write_slice(const conversion *job, const model_slice *slice, tn_dtype dtype,
                      tn_output *output, uint32_t *crc) TN_CHECKED;

tn_status native_write(const conversion *job) TN_CHECKED;
tn_status hugging_face_write(const conversion *job) TN_CHECKED;
tn_status gguf_write(const conversion *job) TN_CHECKED;
tn_status llmc_write(const conversion *job) TN_CHECKED;

#endif
