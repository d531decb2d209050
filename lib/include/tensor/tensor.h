/* Tensors of floats, the operations on them, and their gradients. See libtensor(3).
 *
 * An operation runs when it is called. If it fails it returns NULL and its graph keeps the failure:
 * later operations do nothing, and the next call that returns a status returns that one. So a
 * network reads as plain arithmetic, and is checked once. */
#ifndef TENSOR_TENSOR_H
#define TENSOR_TENSOR_H

#include <stddef.h>
#include <stdint.h>
#include <tensor/status.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A graph owns its tensors and remembers how each was made. Two graphs share nothing. */
typedef struct tn_graph tn_graph;
typedef struct tn_tensor tn_tensor;

/* Start options from their _INIT macro. `size` lets later versions add members. */
typedef struct tn_graph_options {
    size_t size;
    size_t threads; /* 0 for one per core */
} tn_graph_options;
/* clang-format off */
#define TN_GRAPH_OPTIONS_INIT {sizeof(tn_graph_options), 0}
/* clang-format on */

/* tn_graph_create(3). Options may be NULL. */
tn_status tn_graph_create(const tn_graph_options *options, tn_graph **graph);
void tn_graph_free(tn_graph *graph);
/* Ends a step: forgets any failure, and every tensor but the variables. */
void tn_graph_clear(tn_graph *graph);
tn_status tn_graph_status(const tn_graph *graph);
void tn_graph_seed(tn_graph *graph, uint64_t seed);

/* tn_variable(3). Values are copied, the last axis running fastest; NULL means zeros. A variable
 * has a gradient and lasts as long as its graph. The others last until it is cleared. */
tn_tensor *tn_variable(tn_graph *graph, size_t rank, const size_t *shape, const float *values);
tn_tensor *tn_random_variable(tn_graph *graph, size_t rank, const size_t *shape, float deviation);
tn_tensor *tn_constant(tn_graph *graph, size_t rank, const size_t *shape, const float *values);
tn_tensor *tn_scalar(tn_graph *graph, float value);

size_t tn_tensor_rank(const tn_tensor *x);
size_t tn_tensor_length(const tn_tensor *x, int axis);
size_t tn_tensor_count(const tn_tensor *x);
tn_status tn_tensor_read(tn_graph *graph, const tn_tensor *x, float *values, size_t count);
tn_status tn_tensor_write(tn_graph *graph, tn_tensor *x, const float *values, size_t count);

/* tn_backward(3). Adds the gradient of a loss of one element to each variable's. */
tn_status tn_backward(tn_graph *graph, tn_tensor *loss);
tn_status tn_tensor_read_gradient(tn_graph *graph, const tn_tensor *variable, float *values,
                                  size_t count);
void tn_graph_zero_gradients(tn_graph *graph);
tn_tensor *tn_detach(tn_graph *graph, tn_tensor *x);

/* tn_add(3). Shapes broadcast as in NumPy. A negative axis counts from the end. */
tn_tensor *tn_add(tn_graph *graph, tn_tensor *a, tn_tensor *b);
tn_tensor *tn_subtract(tn_graph *graph, tn_tensor *a, tn_tensor *b);
tn_tensor *tn_multiply(tn_graph *graph, tn_tensor *a, tn_tensor *b);
tn_tensor *tn_divide(tn_graph *graph, tn_tensor *a, tn_tensor *b);
tn_tensor *tn_matmul(tn_graph *graph, tn_tensor *a, tn_tensor *b);

tn_tensor *tn_relu(tn_graph *graph, tn_tensor *x);
tn_tensor *tn_gelu(tn_graph *graph, tn_tensor *x);
tn_tensor *tn_sigmoid(tn_graph *graph, tn_tensor *x);
tn_tensor *tn_tanh(tn_graph *graph, tn_tensor *x);
tn_tensor *tn_softmax(tn_graph *graph, tn_tensor *x, int axis);
tn_tensor *tn_log_softmax(tn_graph *graph, tn_tensor *x, int axis);

/* Along an axis, which stays with a length of 1; or over everything, to a rank of 0. */
tn_tensor *tn_sum_axis(tn_graph *graph, tn_tensor *x, int axis);
tn_tensor *tn_mean_axis(tn_graph *graph, tn_tensor *x, int axis);
tn_tensor *tn_sum_all(tn_graph *graph, tn_tensor *x);
tn_tensor *tn_mean_all(tn_graph *graph, tn_tensor *x);

/* tn_reshape(3). The first three are views, which share the memory of x. */
tn_tensor *tn_reshape(tn_graph *graph, tn_tensor *x, size_t rank, const size_t *shape);
tn_tensor *tn_transpose(tn_graph *graph, tn_tensor *x, int axis, int other_axis);
tn_tensor *tn_slice(tn_graph *graph, tn_tensor *x, int axis, size_t start, size_t length);
tn_tensor *tn_concatenate(tn_graph *graph, tn_tensor *const *parts, size_t count, int axis);

#ifdef __cplusplus
}
#endif

#endif
