/* Another program's tensors, described as slices of our parameters. One list of slices serves both
 * for reading a format and for writing it. */
#ifndef CHECKPOINT_SLICES_H
#define CHECKPOINT_SLICES_H

#include "checkpoint/safetensors.h"
#include "model/model.h"

/* A vector counts here as a column, so that a bias is split as its matrix is. */
typedef struct model_slice {
    char name[96];
    const tn_parameter *parameter; /* NULL for a bias that we lack: it is all zeros */
    size_t first_row, rows, columns;
    bool is_vector;
    bool transposed;       /* it is stored [columns, rows] */
    size_t rope_head_size; /* if not 0, heads of this size are stored with the other RoPE pairing */
    float shift;           /* stored numbers are the parameter's plus this */
    bool is_rope_divisors; /* no parameter's: tn_llama3_divisor of each of a head's pairs */
    size_t padding;        /* rows of zeros that follow */
} model_slice;

/* Starts as {0}. */
typedef struct slice_list {
    model_slice *slices;
    size_t count, capacity;
} slice_list;

/* What a format calls each layer. Where qkv or mlp_in has several names, it is split among them. */
typedef struct tensor_names {
    const char *tokens, *positions, *blocks, *norm, *head;
    const char *attention_norm, *qkv[3], *attention_out, *mlp_norm, *mlp_in[2], *mlp_out;
    const char *query_norm, *key_norm, *attention_out_norm, *mlp_out_norm;
    const char *rope_divisors; /* if the format keeps Llama 3's RoPE scaling as a tensor */
    /* Its norms' weights are offsets from 1. A reader sets the model's norm_plus_one to this, as it
     * does the RoPE pairing, and so uses the tensors as they are. */
    bool norm_plus_one;
    bool transposed;    /* the blocks' matrices */
    bool always_biased; /* every layer but the head has a bias */
} tensor_names;

model_slice slice_of_whole(const tn_parameter *parameter);
tn_shape slice_shape(const model_slice *slice);
/* The parameter's row that is stored as the slice's row `row`. */
size_t slice_parameter_row(const tn_config *config, const model_slice *slice, size_t row);

/* In the order: tokens, positions, the blocks one by one, the last norm, the head if not tied,
 * the RoPE divisors if there are any.
 * `pairing` is the format's. */
tn_status slices_of_model(const tn_model *model, const tensor_names *names, tn_rope_pairing pairing,
                          slice_list *list) TN_CHECKED;
void slice_list_release(slice_list *list);

#endif
