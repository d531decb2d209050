/* Reverse-mode automatic differentiation: the inside of the public tn_graph and tn_tensor.
 *
 * Each result is a node of the tape that the models use. A model knows who reads each of its
 * buffers, and writes over them accordingly; a user's program may do anything with a tensor. So
 * here nothing is changed in place, a gradient starts at zero and is only ever added to, and values
 * stay until the graph is cleared. The device is the CPU in fp32, so all memory is the host's. */
#ifndef AUTOGRAD_GRAPH_H
#define AUTOGRAD_GRAPH_H

#include "base/arguments.h"
#include "base/strided.h"
#include "graph/tape.h"

#include <tensor/tensor.h>

typedef struct api_tensor api_tensor;

/* How an operation is differentiated. */
typedef struct api_rule {
    /* Adds to the gradient of each input that has one. */
    tn_status (*backward)(tn_graph *graph, const api_tensor *y);
    bool reads_inputs;        /* so they must not have changed since */
    bool fills_all_gradients; /* so even an input without requires_grad needs a buffer */
} api_rule;

typedef struct api_input {
    api_tensor *tensor;
    uint64_t version; /* of its values, when they were used */
} api_input;

struct api_tensor {
    tn_tensor handle; /* what the user holds; also a variable's memory */
    tn_graph *graph;
    api_tensor *next; /* among the variables, or in its pool */
    tn_strided array;
    api_tensor *base;   /* the owner of that memory: itself, unless it is a view */
    uint64_t version;   /* counts the changes to its own memory */
    bool requires_grad; /* it depends on a variable */
    bool has_gradient;  /* a variable's has been added to since it was zeroed */
    bool is_reached;    /* from the loss, while tn_backward checks */

    /* The rest is for all but variables. */
    tn_node *node;
    uint64_t step; /* in which it was made */
    const char *operation;
    const api_rule *rule; /* NULL for a constant */
    api_input *inputs;
    size_t input_count;
    api_input inline_inputs[3];
    struct {
        int kind;
        size_t axis, other_axis, start;
        float factor;
        uint64_t key;
    } settings; /* whichever its backward needs */
};

struct tn_graph {
    tn_device *device;
    tn_tape *tape;
    api_tensor *variables;
    /* Steps take their handles from the two pools in turn. A handle kept from the step before is
     * then seen to be stale, rather than standing for some new tensor. */
    api_tensor *pools[2], **next_handle;
    uint64_t step;
    uint64_t seed, draws;
    const char *operation; /* the public function that is running */
    tn_status status;      /* of the first operation that failed, */
    char message[512];     /* and why */
};

/* The body of a public operation. `call` yields a status, and its last node is the result. */
#define API_OPERATION(graph, call) (api_begin(graph, __func__) ? api_end(graph, call) : NULL)
bool api_begin(tn_graph *graph, const char *operation);
tn_tensor *api_end(tn_graph *graph, tn_status status);
/* Keeps a failure, and its message, until the graph is cleared. */
void api_record_failure(tn_graph *graph, tn_status status);

/* The body of a public function that returns a status. */
#define API_CALL(graph, call)                                                                      \
    do {                                                                                           \
        TN_TRY(tn_graph_status(graph));                                                            \
        TN_TRY_AT(call, "%s", __func__);                                                           \
        return TN_OK;                                                                              \
    } while (0)

/* For a message: a tensor's shape, valid until the end of the statement. */
#define API_SHAPE(x) (tn_strided_describe(&(x)->array).text)

/* Check what the user passed, and convert it. */
tn_status api_unwrap(const tn_graph *graph, const tn_tensor *handle, api_tensor **x) TN_CHECKED;
tn_status api_unwrap_variable(const tn_graph *graph, const tn_tensor *handle,
                              api_tensor **x) TN_CHECKED;
tn_status api_check_axis(const api_tensor *x, int number, size_t *axis) TN_CHECKED;
tn_status api_check_shape(size_t rank, const size_t *lengths, tn_strided *shape) TN_CHECKED;
/* Likewise, but a view that is not dense is replaced by a copy. */
tn_status api_unwrap_dense(tn_graph *graph, const tn_tensor *handle, api_tensor **x) TN_CHECKED;

/* Operations that others are built on. Each replaces *x by its result. */
tn_status api_copy(tn_graph *graph, api_tensor **x) TN_CHECKED;
tn_status api_broadcast(tn_graph *graph, api_tensor **x, const tn_strided *shape) TN_CHECKED;
tn_status api_reshape(tn_graph *graph, api_tensor **x, const tn_strided *shape) TN_CHECKED;

/* The shape to which all but the last `skipped` axes of two tensors broadcast, followed by those
 * axes of a. False if there is none. */
bool api_common_shape(const api_tensor *a, const api_tensor *b, size_t skipped, tn_strided *shape);

typedef struct api_request {
    const api_rule *rule;
    const tn_strided *shape;
    api_tensor *inputs[3]; /* up to the first NULL */
    bool is_view;          /* `shape` is an array in the first input's memory */
    size_t saved_bytes;    /* for backward; see api_saved */
} api_request;

/* Appends a node. Unless it is a view, its result is dense and holds garbage. */
tn_status api_append(tn_graph *graph, api_request request, api_tensor **y) TN_CHECKED;
/* For an operation with more inputs than that, once y->inputs has room for them. */
void api_add_input(api_tensor *y, api_tensor *x);

static inline void *api_saved(const api_tensor *y)
{
    return y->node->saved.data;
}

/* Memory for the length of one call: TN_SCOPED(api_scratch) scratch = {0}; */
typedef struct api_scratch {
    tn_tape *tape;
    tn_tensor memory;
} api_scratch;

tn_status api_scratch_allocate(tn_graph *graph, size_t bytes, api_scratch *scratch) TN_CHECKED;
void api_scratch_release(api_scratch *scratch);

/* Dense, in the shape of x. NULL if it is not wanted, or if x is. */
static inline float *api_gradient(const api_tensor *x)
{
    return !x ? NULL : x->node ? x->node->output.gradient : x->handle.gradient;
}

static inline tn_strided api_gradient_array(const api_tensor *x)
{
    return tn_strided_dense(&x->array, api_gradient(x));
}

void api_zero_gradient(api_tensor *variable);
void api_backward_node(tn_tape *tape, tn_node *node);

/* NULL past the last. */
static inline api_tensor *api_input_of(const api_tensor *y, size_t index)
{
    return index < y->input_count ? y->inputs[index].tensor : NULL;
}

static inline size_t api_count(const api_tensor *x)
{
    return tn_strided_count(&x->array);
}

/* The length of the last axis. */
static inline size_t api_width(const api_tensor *x)
{
    return x->array.rank > 0 ? x->array.lengths[x->array.rank - 1] : 1;
}

/* A key for the random number generator that has not been used since the seed was set. */
uint64_t api_next_random_key(tn_graph *graph);

#endif
