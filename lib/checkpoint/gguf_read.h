/* Reading the GGUF container, versions 2 and 3: its keys, and where its tensors lie. gguf.c has the
 * layout. Everything here points into the file's bytes, and has been checked to end within them. */
#ifndef CHECKPOINT_GGUF_READ_H
#define CHECKPOINT_GGUF_READ_H

#include "checkpoint/gguf.h"
#include "checkpoint/safetensors.h"

enum {
    GGUF_ENTRY_LIMIT = 1 << 16, /* of keys, and of tensors */
};

/* One value, or an array of them. */
typedef struct gguf_values {
    gguf_type type;
    size_t count;
    const char *data;
} gguf_values;

typedef struct gguf_key {
    tn_span name;
    bool is_array;
    gguf_values values;
} gguf_key;

typedef struct gguf_tensor {
    tn_span name;
    uint32_t type;  /* ggml's code */
    tn_shape shape; /* outermost first, as in safetensors */
    tn_span room;   /* up to the next tensor or the end of the file, which may be too little */
} gguf_tensor;

/* Starts as {0}. Both lists are sorted by name. */
typedef struct gguf_file {
    gguf_key *keys;
    gguf_tensor *tensors;
    size_t key_count, tensor_count;
} gguf_file;

bool gguf_recognises(tn_span bytes);
/* The bytes must outlive the file. */
tn_status gguf_parse(tn_span bytes, gguf_file *file) TN_CHECKED;
void gguf_file_release(gguf_file *file);

/* Both give NULL for what is not there. */
const gguf_key *gguf_find_key(const gguf_file *file, const char *name);
const gguf_tensor *gguf_find_tensor(const gguf_file *file, const char *name);

/* If the key is absent, these leave the result as it was. If it holds another kind of value, they
 * fail and name it. A count is any integer that is not negative; a real is any number. */
tn_status gguf_get_count(const gguf_file *file, const char *name, size_t *count) TN_CHECKED;
tn_status gguf_get_real(const gguf_file *file, const char *name, double *real) TN_CHECKED;
tn_status gguf_get_flag(const gguf_file *file, const char *name, bool *flag) TN_CHECKED;
tn_status gguf_get_text(const gguf_file *file, const char *name, tn_span *text) TN_CHECKED;
tn_status gguf_get_texts(const gguf_file *file, const char *name, gguf_values *texts) TN_CHECKED;
tn_status gguf_get_numbers(const gguf_file *file, const char *name,
                           gguf_values *numbers) TN_CHECKED;

/* Takes the first of some texts, which must not have run out. */
tn_span gguf_next_text(gguf_values *texts);
double gguf_number(const gguf_values *numbers, size_t index);

/* The tokenizer that the keys describe, with its special tokens and chat template. */
tn_status gguf_get_tokenizer(const gguf_file *file, tn_vocab **vocab) TN_CHECKED;

#endif
