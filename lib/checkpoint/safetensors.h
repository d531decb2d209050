/* The safetensors container, ours or anyone's:
 *
 *     8 bytes    N, the size of the header
 *     N bytes    a JSON object: for each tensor its dtype, shape and data_offsets, and under
 *                "__metadata__" an object of strings
 *     the rest   the tensors, row-major and little-endian, with no gaps between them */
#ifndef CHECKPOINT_SAFETENSORS_H
#define CHECKPOINT_SAFETENSORS_H

#include "backend/operations.h"
#include "base/file.h"
#include "base/json.h"

enum {
    TN_RANK_LIMIT = 8,
    TN_HEADER_LIMIT = 16 << 20, /* bytes */
};

typedef struct tn_shape {
    size_t rank, sizes[TN_RANK_LIMIT];
} tn_shape;

typedef struct tn_stored_tensor {
    const char *name;
    const char *type; /* as the header spells it, such as "F32" */
    tn_shape shape;
    tn_span bytes;
} tn_stored_tensor;

typedef struct tn_safetensors {
    char *path;
    tn_mapping file;
    tn_span header;            /* with the 8 bytes before it */
    tn_stored_tensor *tensors; /* in the order of their data */
    size_t count;
    tn_json *json;
} tn_safetensors;

/* Checks that the tensors fill the file exactly, each with as many bytes as its shape needs. */
tn_status tn_safetensors_open(const char *path, tn_safetensors **file) TN_CHECKED;
void tn_safetensors_free(tn_safetensors *file);
TN_OWNABLE(tn_safetensors);

/* Both give NULL for what is not there. */
const tn_stored_tensor *tn_safetensors_find(const tn_safetensors *file, const char *name);
const char *tn_safetensors_text(const tn_safetensors *file, const char *key);

tn_status tn_expect_shape(const char *name, tn_shape shape, tn_shape expected) TN_CHECKED;
tn_status tn_safetensors_expect_shape(const tn_safetensors *file, const tn_stored_tensor *tensor,
                                      tn_shape expected) TN_CHECKED;

/* A tensor that must be there, have this shape, and hold numbers of a type that we compute with. */
tn_status tn_safetensors_numbers(const tn_safetensors *file, const char *name, tn_shape shape,
                                 tn_matrix *numbers) TN_CHECKED;

const char *tn_safetensors_type_name(tn_dtype dtype);

/* Bytes that a tensor takes, or SIZE_MAX if that overflows or the type is unknown. */
size_t tn_safetensors_tensor_bytes(const char *type, tn_shape shape);

/* A header being put together. Starts as {0}. The data is to follow in the order of adding. */
typedef struct tn_header {
    tn_buffer metadata, tensors; /* the members of each, as JSON */
    size_t data_size;
} tn_header;

tn_status tn_header_add_text(tn_header *header, const char *key, const char *value) TN_CHECKED;
tn_status tn_header_add_tensor(tn_header *header, const char *name, const char *type,
                               tn_shape shape) TN_CHECKED;
/* All that comes before the data, padded so that the data starts on a cache line. */
tn_status tn_header_encode(const tn_header *header, tn_buffer *bytes) TN_CHECKED;
void tn_header_release(tn_header *header);

#endif
