/* Functions of one element at a time, and dropout. The arithmetic is in cpu/vector/. */
#include "autograd/graph.h"

#include "cpu/general.h"

#include <tensor/nn.h>

static tn_unary_args unary_args(const api_tensor *y)
{
    return (tn_unary_args){(tn_unary)y->settings.kind, api_count(y),
                           .x = y->inputs[0].tensor->array.data, .y = y->array.data};
}

static tn_status curve_backward(tn_graph *graph, const api_tensor *y)
{
    tn_unary_args args = unary_args(y);
    args.dy = api_gradient(y);
    args.dx = api_gradient(y->inputs[0].tensor);
    tn_cpu_unary(graph->device, &args);
    return TN_OK;
}

static tn_status apply(tn_graph *graph, tn_unary kind, tn_tensor *handle)
{
    static const api_rule from_result = {curve_backward};
    static const api_rule from_input = {curve_backward, .reads_inputs = true};
    api_tensor *x, *y;
    TN_TRY(api_unwrap_dense(graph, handle, &x));
    const api_rule *rule = kind == TN_UNARY_GELU ? &from_input : &from_result;
    TN_TRY(api_append(graph, (api_request){rule, &x->array, {x}}, &y));
    y->settings.kind = kind;
    tn_unary_args args = unary_args(y);
    tn_cpu_unary(graph->device, &args);
    return TN_OK;
}

tn_tensor *tn_relu(tn_graph *graph, tn_tensor *x)
{
    return API_OPERATION(graph, apply(graph, TN_UNARY_RELU, x));
}

tn_tensor *tn_gelu(tn_graph *graph, tn_tensor *x)
{
    return API_OPERATION(graph, apply(graph, TN_UNARY_GELU, x));
}

tn_tensor *tn_sigmoid(tn_graph *graph, tn_tensor *x)
{
    return API_OPERATION(graph, apply(graph, TN_UNARY_SIGMOID, x));
}

tn_tensor *tn_tanh(tn_graph *graph, tn_tensor *x)
{
    return API_OPERATION(graph, apply(graph, TN_UNARY_TANH, x));
}

/* The mask is computed again for backward, never stored. */
static void add_dropped(const api_tensor *y, float *to, const float *from)
{
    tn_add_dropped_args args = {to, from, api_count(y), y->settings.factor, y->settings.key};
    tn_cpu_add_dropped(y->graph->device, &args);
}

static tn_status dropout_backward(tn_graph *graph, const api_tensor *y)
{
    (void)graph;
    add_dropped(y, api_gradient(y->inputs[0].tensor), api_gradient(y));
    return TN_OK;
}

static tn_status dropout(tn_graph *graph, tn_tensor *handle, float rate)
{
    static const api_rule rule = {dropout_backward};
    api_tensor *x, *y;
    TN_TRY(api_check_share("the rate", rate));
    TN_TRY(api_unwrap_dense(graph, handle, &x));
    TN_TRY(api_append(graph, (api_request){&rule, &x->array, {x}}, &y));
    y->settings.factor = rate;
    /* A rate of 0 draws nothing, so an evaluation leaves later masks as they were. */
    y->settings.key = rate > 0 ? api_next_random_key(graph) : 0;
    memset(y->array.data, 0, api_count(y) * sizeof(float));
    add_dropped(y, y->array.data, x->array.data);
    return TN_OK;
}

tn_tensor *tn_nn_dropout(tn_graph *graph, tn_tensor *x, float rate)
{
    return API_OPERATION(graph, dropout(graph, x, rate));
}
