/* Making tensors from a user's numbers, reading them back, and checking what a user passes. */
#include "autograd/graph.h"

#include "base/memory.h"
#include "base/random.h"

#include <string.h>

/* A handle is the first member of its tensor. */
static api_tensor *tensor_of(const tn_tensor *handle)
{
    return (api_tensor *)handle;
}

static bool is_alive(const api_tensor *x)
{
    return x && (!x->node || x->step == x->graph->step);
}

tn_status api_unwrap(const tn_graph *graph, const tn_tensor *handle, api_tensor **x)
{
    *x = tensor_of(handle);
    if (!*x)
        return api_refuse("a tensor is NULL");
    if ((*x)->graph != graph)
        return api_refuse("a tensor belongs to another graph");
    if (!is_alive(*x))
        return api_refuse("a tensor is from before tn_graph_clear, which keeps only variables");
    return TN_OK;
}

tn_status api_unwrap_variable(const tn_graph *graph, const tn_tensor *handle, api_tensor **x)
{
    TN_TRY(api_unwrap(graph, handle, x));
    if ((*x)->node)
        return api_refuse("expected a variable, not the result of %s", (*x)->operation);
    return TN_OK;
}

static bool find_axis(const api_tensor *x, int number, size_t *axis)
{
    *axis = (size_t)number + (number < 0 ? x->array.rank : 0);
    return *axis < x->array.rank;
}

tn_status api_check_axis(const api_tensor *x, int number, size_t *axis)
{
    return find_axis(x, number, axis) ? TN_OK
                                      : api_refuse("%s has no axis %d", API_SHAPE(x), number);
}

tn_status api_check_shape(size_t rank, const size_t *lengths, tn_strided *shape)
{
    if (rank > TN_AXIS_LIMIT)
        return api_refuse("%zu axes is past the limit of %d", rank, TN_AXIS_LIMIT);
    if (rank > 0 && !lengths)
        return api_refuse("the shape is NULL");
    *shape = (tn_strided){.rank = rank};
    for (size_t axis = 0; axis < rank; axis++)
        shape->lengths[axis] = lengths[axis];
    if (tn_strided_count(shape) == 0)
        return api_refuse("%s has no elements", tn_strided_describe(shape).text);
    return TN_OK;
}

static tn_status add_variable(tn_graph *graph, size_t rank, const size_t *lengths,
                              const float *values)
{
    tn_strided shape;
    TN_TRY(api_check_shape(rank, lengths, &shape));
    size_t count = tn_strided_count(&shape);
    TN_FREED float *data = NULL;
    TN_FREED float *gradient = NULL;
    api_tensor *x;
    TN_TRY(TN_ALLOC(data, count));
    TN_TRY(TN_ALLOC(gradient, count));
    TN_TRY(TN_ALLOC(x, 1));
    if (values)
        memcpy(data, values, count * sizeof *data);
    *x = (api_tensor){.graph = graph,
                      .next = graph->variables,
                      .array = tn_strided_dense(&shape, data),
                      .base = x,
                      .requires_grad = true};
    x->handle.data = TN_TAKE(data);
    x->handle.gradient = TN_TAKE(gradient);
    graph->variables = x;
    return TN_OK;
}

static tn_status add_random_variable(tn_graph *graph, size_t rank, const size_t *lengths,
                                     float deviation)
{
    TN_TRY(api_check_amount("the deviation", deviation));
    TN_TRY(add_variable(graph, rank, lengths, NULL));
    uint64_t key = api_next_random_key(graph);
    for (size_t i = 0, count = api_count(graph->variables); i < count; i++)
        graph->variables->array.data[i] = deviation * tn_random_normal(key, i);
    return TN_OK;
}

static tn_tensor *newest_variable(tn_graph *graph, tn_status status)
{
    api_record_failure(graph, status);
    return status == TN_OK ? &graph->variables->handle : NULL;
}

tn_tensor *tn_variable(tn_graph *graph, size_t rank, const size_t *shape, const float *values)
{
    if (!api_begin(graph, __func__))
        return NULL;
    return newest_variable(graph, add_variable(graph, rank, shape, values));
}

tn_tensor *tn_random_variable(tn_graph *graph, size_t rank, const size_t *shape, float deviation)
{
    if (!api_begin(graph, __func__))
        return NULL;
    return newest_variable(graph, add_random_variable(graph, rank, shape, deviation));
}

static tn_status add_constant(tn_graph *graph, size_t rank, const size_t *lengths,
                              const float *values)
{
    tn_strided shape;
    api_tensor *y;
    TN_TRY(api_check_shape(rank, lengths, &shape));
    TN_TRY(api_append(graph, (api_request){.shape = &shape}, &y));
    if (values)
        memcpy(y->array.data, values, api_count(y) * sizeof *values);
    else
        memset(y->array.data, 0, api_count(y) * sizeof *values);
    return TN_OK;
}

tn_tensor *tn_constant(tn_graph *graph, size_t rank, const size_t *shape, const float *values)
{
    return API_OPERATION(graph, add_constant(graph, rank, shape, values));
}

tn_tensor *tn_scalar(tn_graph *graph, float value)
{
    return API_OPERATION(graph, add_constant(graph, 0, NULL, &value));
}

size_t tn_tensor_rank(const tn_tensor *x)
{
    return is_alive(tensor_of(x)) ? tensor_of(x)->array.rank : 0;
}

size_t tn_tensor_length(const tn_tensor *x, int number)
{
    size_t axis;
    bool has_axis = is_alive(tensor_of(x)) && find_axis(tensor_of(x), number, &axis);
    return has_axis ? tensor_of(x)->array.lengths[axis] : 0;
}

size_t tn_tensor_count(const tn_tensor *x)
{
    return is_alive(tensor_of(x)) ? api_count(tensor_of(x)) : 0;
}

static tn_status check_buffer(const api_tensor *x, const float *values, size_t count)
{
    if (!values)
        return api_refuse("the array of values is NULL");
    if (count != api_count(x))
        return api_refuse("%s has %zu elements, not %zu", API_SHAPE(x), api_count(x), count);
    return TN_OK;
}

static tn_status read_values(tn_graph *graph, const tn_tensor *handle, float *values, size_t count)
{
    api_tensor *x;
    TN_TRY(api_unwrap(graph, handle, &x));
    TN_TRY(check_buffer(x, values, count));
    tn_strided to = tn_strided_dense(&x->array, values);
    tn_strided_copy(&to, &x->array);
    return TN_OK;
}

tn_status tn_tensor_read(tn_graph *graph, const tn_tensor *x, float *values, size_t count)
{
    API_CALL(graph, read_values(graph, x, values, count));
}

static tn_status write_values(tn_graph *graph, tn_tensor *handle, const float *values, size_t count)
{
    api_tensor *x;
    TN_TRY(api_unwrap(graph, handle, &x));
    if (x->rule)
        return api_refuse("only a variable or a constant can be changed, not the result of %s",
                          x->operation);
    TN_TRY(check_buffer(x, values, count));
    memcpy(x->array.data, values, count * sizeof *values);
    x->version++;
    return TN_OK;
}

tn_status tn_tensor_write(tn_graph *graph, tn_tensor *x, const float *values, size_t count)
{
    API_CALL(graph, write_values(graph, x, values, count));
}

static tn_status read_gradient(tn_graph *graph, const tn_tensor *handle, float *values,
                               size_t count)
{
    api_tensor *x;
    TN_TRY(api_unwrap_variable(graph, handle, &x));
    TN_TRY(check_buffer(x, values, count));
    memcpy(values, x->handle.gradient, count * sizeof *values);
    return TN_OK;
}

tn_status tn_tensor_read_gradient(tn_graph *graph, const tn_tensor *variable, float *values,
                                  size_t count)
{
    API_CALL(graph, read_gradient(graph, variable, values, count));
}
