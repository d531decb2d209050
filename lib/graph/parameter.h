/* A tensor that is learned. It belongs to its model; operations only borrow it. */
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

typedef struct tn_parameter {
    char name[48];
    size_t rows, columns; /* a vector has one row */
    tn_group group;
    float initial_mean, initial_deviation;
    size_t offset;     /* in the flat buffers, in elements */
    tn_matrix value;   /* what operations read */
    float *gradient;   /* NULL unless it is being trained */
    bool has_gradient; /* the next contribution is added, rather than written over */
    /* To its gradient: so far in this pass, and in a whole one. When they are equal it is final. */
    unsigned contributions, contributions_due;
} tn_parameter;

/* A layer's parameters. The bias may be NULL. */
typedef struct tn_layer {
    tn_parameter *weight, *bias;
} tn_layer;

static inline size_t tn_parameter_size(const tn_parameter *parameter)
{
    return parameter->rows * parameter->columns;
}

#endif
