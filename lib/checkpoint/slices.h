/* Another program's tensors, described as slices of our parameters. One list of slices serves both
 * for reading a format and for writing it. */
#ifndef CHECKPOINT_SLICES_H
#define CHECKPOINT_SLICES_H

#include "checkpoint/safetensors.h"
#include "model/model.h"

/* A vector counts here as a column, so that a bias is cut as its matrix is. */
typedef struct model_slice {
    char name[96];
    const tn_parameter *parameter; /* NULL for a bias that we lack: it is all zeros */
    size_t first_row, rows, columns;
    bool is_vector;
    bool transposed;    /* it is stored [columns, rows] */
    size_t paired_head; /* if not 0: in heads of this size, rows i and i + half lie side by side */
    size_t padding;     /* rows of zeros that follow */
} model_slice;

/* Starts as {0}. */
typedef struct slice_list {
    model_slice *slices;
    size_t count, capacity;
} slice_list;

/* What a format calls each layer. Where qkv or mlp_in has several names, it is cut in that many. */
typedef struct layer_names {
    const char *tokens, *positions, *blocks, *norm, *head;
    const char *attention_norm, *qkv[3], *attention_out, *mlp_norm, *mlp_in[2], *mlp_out;
    bool transposed;    /* the blocks' matrices */
    bool paired;        /* rotary channels: of queries and keys */
    bool always_biased; /* in all but the head */
} layer_names;

model_slice slice_of_whole(const tn_parameter *parameter);
tn_shape slice_shape(const model_slice *slice);

/* In the order: tokens, positions, the blocks one by one, the last norm, the head if not tied. */
tn_status slices_of_model(const tn_model *model, const layer_names *names,
                          slice_list *list) TN_CHECKED;
void slice_list_release(slice_list *list);

/* Whether a model has GPT-2's or Llama's structure, apart from its activation. If neither, this
 * fails, saying what `format` has no place for. */
tn_status family_of(const tn_config *config, const char *format,
                    tn_architecture *family) TN_CHECKED;

#endif
