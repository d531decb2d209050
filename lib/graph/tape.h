/* Tensors, and the tape for reverse-mode automatic differentiation.
 *
 * An operation runs when it is called and appends a node. Backward visits the nodes once each, last
 * first. Whatever used a tensor comes after it on the tape, so by its turn its gradient is complete
 * and its memory can go back to the arena. A node that depends on no trainable parameter has no
 * backward, so nothing is saved or computed below the lowest one.
 *
 * Operations do not return a status. The first failure is kept on the tape and makes every later
 * operation do nothing, so a model reads as plain arithmetic and is checked once, at the end. */
#ifndef GRAPH_TAPE_H
#define GRAPH_TAPE_H

#include "base/arena.h"
#include "graph/batch.h"
#include "graph/parameter.h"

typedef struct tn_tensor {
    void *data;
    void *narrow;          /* the data in bf16, in place of `data`; see tn_tape_shrink */
    struct tn_node *maker; /* if that has dropped the data instead */
    void *gradient;        /* NULL until the first contribution arrives */
    size_t rows, columns;
    tn_dtype dtype;
    const int32_t *pages; /* on the device: the page table, if this is a layer of the KV cache */
    bool wants_gradient;  /* the tape is recording, and this depends on a trainable parameter */
    /* A bias whose gradient is the column sums of this one's, until some node takes those. */
    tn_parameter *bias;
} tn_tensor;

typedef struct tn_tape tn_tape;
typedef struct tn_node tn_node;

struct tn_node {
    tn_node *previous;
    void (*backward)(tn_tape *tape, tn_node *node); /* NULL if no gradient flows through it */
    tn_tensor output;
    tn_tensor saved; /* anything else that backward needs */
    /* If present, computes the output again, into new memory, at about the cost of a copy. */
    void (*recompute)(tn_tape *tape, tn_node *node);
    bool saves_activations; /* rather than statistics, which must stay fp32 */
    tn_tensor *inputs[2];
    tn_parameter *parameters[2];
    const tn_batch *batch;
    void *owner; /* the public tensor, if the node was made for one */
    union {
        tn_embedding_args embedding;
        struct {
            tn_embedding_args args;
            const int32_t *order; /* the rows, sorted by their ids */
        } added_embedding;
        tn_norm_args norm;
        tn_norm_args qk_norm[2];
        tn_linear_args linear;
        tn_rope_args rope;
        tn_attention_args attention;
        tn_copy_rows_args copy_rows;
        unsigned char state[128]; /* of a folded node: whatever recomputing it needs */
    } args;
};

/* A backward hook: called after each node, so that finished gradients can be sent to other ranks.
 */
typedef struct tn_watcher {
    tn_status (*notify)(void *state); /* or NULL */
    void *state;
} tn_watcher;

struct tn_tape {
    tn_device *device;
    tn_status status;
    bool recording; /* for a backward pass */
    bool repacks;   /* to save memory, the backend may keep no packed copy of a frozen weight */
    bool planning;  /* nothing runs and no memory is real; see tn_tape_plan */
    tn_watcher watcher;
    tn_arena arena;
    tn_node *last;
    tn_node *spare_nodes;
    tn_node failed_node; /* stands in for a node that could not be allocated */
};

tn_status tn_tape_create(tn_device *device, tn_tape **tape) TN_CHECKED;
void tn_tape_free(tn_tape *tape);
TN_OWNABLE(tn_tape);

/* Puts a new tape in dry-run mode: arena.high_water is then the memory that the same
 * operations would need. */
tn_status tn_tape_plan(tn_tape *tape) TN_CHECKED;

/* Gives the arena a block of this size at once, rather than small ones as they are needed. */
tn_status tn_tape_reserve(tn_tape *tape, size_t bytes) TN_CHECKED;

/* Forgets every tensor and any failure. */
void tn_tape_begin(tn_tape *tape, bool recording);

/* Gives back every tensor made after `mark` (a past value of tape->last) but `kept`, which was
 * computed from them; or none, if backward will need them for it. */
void tn_tape_keep_only(tn_tape *tape, const tn_node *mark, const tn_tensor *kept);

/* Shrinks the activations made after `mark`, but for `kept`, while they wait for backward. Those
 * that are cheap to recompute are dropped, and except in fp32 the rest are held in bf16. Forward
 * must be done with them. */
void tn_tape_shrink(tn_tape *tape, const tn_node *mark, const tn_tensor *kept);

/* Folds the nodes after `mark` into the last, which keeps only its output, and returns that node.
 * The caller gives it a backward that recomputes the others. */
tn_node *tn_tape_fold(tn_tape *tape, const tn_node *mark);

/* Carries the gradients back from wherever a loss has left them, emptying the tape. */
tn_status tn_tape_backward(tn_tape *tape) TN_CHECKED;

/* The same, as far as `mark`, which stays on the tape. */
void tn_tape_backward_to(tn_tape *tape, const tn_node *mark);

/* Like those, but it passes over nodes that no gradient has reached and gives back only gradients,
 * so the values can still be read, and differentiated again. */
tn_status tn_tape_backward_and_keep(tn_tape *tape) TN_CHECKED;

/* Replaces an empty tape's blocks by one of their total size. Without that, tensors that grow from
 * step to step would each leave behind a block too small to be used again. */
tn_status tn_tape_join_blocks(tn_tape *tape) TN_CHECKED;

/* For operations. */

/* Calls a function of the backend's table. */
#define TN_TAPE_CALL(tape, function, ...)                                                          \
    do {                                                                                           \
        if ((tape)->status == TN_OK && !(tape)->planning)                                          \
            (tape)->status = (tape)->device->backend->function((tape)->device, __VA_ARGS__);       \
    } while (0)

tn_node *tn_tape_append(tn_tape *tape);

/* Gives memory to a node's `output` or `saved`, and returns it. */
void *tn_tape_allocate(tn_tape *tape, tn_tensor *tensor, size_t rows, size_t columns,
                       tn_dtype dtype);

/* A tensor's data, for backward. What tn_tape_shrink did to it is undone, at a new address. */
void *tn_tensor_data(tn_tape *tape, tn_tensor *tensor);

/* Returns the memory of a tensor that was allocated outside any node. */
void tn_tape_give_back(tn_tape *tape, const tn_tensor *tensor);

/* Where the next contribution to a gradient goes. A NULL or frozen parameter wants none. */
tn_gradient tn_tensor_gradient(tn_tape *tape, tn_tensor *tensor);
tn_gradient tn_parameter_gradient(tn_parameter *parameter);

/* Contributes the whole of one tensor's gradient to another's, which may take over its memory. */
void tn_pass_on_gradient(tn_tape *tape, tn_tensor *from, tn_tensor *to);

#endif
