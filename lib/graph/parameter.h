/* A tensor of weights, trainable or frozen. It belongs to its model; operations only borrow it. */
#ifndef GRAPH_PARAMETER_H
#define GRAPH_PARAMETER_H

#include "backend/operations.h"

/* Parameters that an optimizer treats alike. */
typedef enum tn_group {
    TN_GROUP_EMBEDDING, /* tables of tokens and positions, and so a tied head */
    TN_GROUP_MATRIX,    /* the blocks' matrices */
    TN_GROUP_HEAD,      /* an untied head's matrix */
    TN_GROUP_VECTOR,    /* biases and norm weights, which are always fp32 */
    TN_GROUP_COUNT,
} tn_group;

/* A parameter's numbers: successive rows, each block with its own memory and type. Unused blocks
 * come last and have no rows. Here each element of a vector counts as a row. */
typedef struct tn_value {
    tn_row_block blocks[TN_ROW_BLOCKS];
} tn_value;

typedef struct tn_parameter tn_parameter;

/* LoRA's pairs of matrices for one linear layer, in the order of the weight's rows. */
typedef struct tn_lora_pairs {
    struct {
        tn_parameter *a, *b;
        size_t first_row; /* of the weight, to which b's first row belongs */
    } pairs[TN_ROW_BLOCKS];
    size_t count;
    float scale;
} tn_lora_pairs;

struct tn_parameter {
    char name[96];
    size_t rows, columns; /* a vector has one row */
    tn_group group;
    float initial_mean, initial_deviation;
    /* Otherwise it is frozen: it has no place in the flat buffers, no gradient and no optimizer
     * state, and it stays in its file if the device can read it there. */
    bool trains;
    tn_value value; /* what operations read: one block, unless it is a linear layer's weight */
    void *copy;     /* device memory that it owns, if it is frozen and cannot stay in its file */
    bool is_mapped; /* all of its value lies in read-only mappings of files */
    tn_lora_pairs lora;      /* of a linear layer's weight; usually none */
    tn_packed_weight packed; /* if it is frozen */

    /* If it trains. */
    size_t offset; /* in the flat buffers, in elements */
    float *gradient;
    bool has_gradient; /* the next contribution is added, rather than written over */
    /* Contributions to the gradient so far in this backward pass, and in a whole pass. When the two
     * are equal, the gradient is final. */
    unsigned contributions, contributions_due;
};

/* A layer's parameters. The bias may be NULL. */
typedef struct tn_layer {
    tn_parameter *weight, *bias;
} tn_layer;

static inline size_t tn_parameter_size(const tn_parameter *parameter)
{
    return parameter->rows * parameter->columns;
}

/* The numbers in each row of its value. */
static inline size_t tn_parameter_row_size(const tn_parameter *parameter)
{
    return parameter->group == TN_GROUP_VECTOR ? 1 : parameter->columns;
}

/* A value of one block. */
static inline tn_value tn_whole_value(const tn_parameter *parameter, tn_matrix matrix)
{
    size_t rows = parameter->group == TN_GROUP_VECTOR ? parameter->columns : parameter->rows;
    return (tn_value){{{matrix, rows}}};
}

#endif
