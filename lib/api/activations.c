/* Functions of one element at a time. */
#include "api/graph.h"

#include <math.h>

typedef enum curve {
    RELU,
    GELU,
    SIGMOID,
    TANH,
} curve;

/* The standard normal distribution. With erfc, its lower tail keeps its precision. */
static float normal_below(float x)
{
    return 0.5f * erfcf(-x * (float)M_SQRT1_2);
}

static float normal_density(float x)
{
    return (float)(0.5 * M_2_SQRTPI * M_SQRT1_2) * expf(-0.5f * x * x);
}

static float value_of(curve kind, float x)
{
    switch (kind) {
    case RELU:
        return x < 0 ? 0 : x; /* so that NaN stays NaN */
    case GELU:
        return x * normal_below(x);
    case SIGMOID:
        return 1 / (1 + expf(-x));
    default:
        return tanhf(x);
    }
}

/* dy/dx. Only GELU's needs more than y. */
static float slope_of(curve kind, float x, float y)
{
    switch (kind) {
    case RELU:
        return (float)(y > 0);
    case GELU:
        return normal_below(x) + x * normal_density(x);
    case SIGMOID:
        return y * (1 - y);
    default:
        return 1 - y * y;
    }
}

static tn_status backward(tn_graph *graph, const api_tensor *y)
{
    (void)graph;
    const api_tensor *x = y->inputs[0].tensor;
    const float *dy = api_gradient(y);
    float *dx = api_gradient(x);
    for (size_t i = 0, count = api_count(y); i < count; i++)
        dx[i] += dy[i] * slope_of((curve)y->settings.kind, x->array.data[i], y->array.data[i]);
    return TN_OK;
}

static tn_status apply(tn_graph *graph, curve kind, tn_tensor *handle)
{
    static const api_rule from_result = {backward}, from_input = {backward, .reads_inputs = true};
    api_tensor *x, *y;
    TN_TRY(api_take_dense(graph, handle, &x));
    const api_rule *rule = kind == GELU ? &from_input : &from_result;
    TN_TRY(api_append(graph, (api_request){rule, &x->array, {x}}, &y));
    y->settings.kind = kind;
    for (size_t i = 0, count = api_count(y); i < count; i++)
        y->array.data[i] = value_of(kind, x->array.data[i]);
    return TN_OK;
}

tn_tensor *tn_relu(tn_graph *graph, tn_tensor *x)
{
    return API_OPERATION(graph, apply(graph, RELU, x));
}

tn_tensor *tn_gelu(tn_graph *graph, tn_tensor *x)
{
    return API_OPERATION(graph, apply(graph, GELU, x));
}

tn_tensor *tn_sigmoid(tn_graph *graph, tn_tensor *x)
{
    return API_OPERATION(graph, apply(graph, SIGMOID, x));
}

tn_tensor *tn_tanh(tn_graph *graph, tn_tensor *x)
{
    return API_OPERATION(graph, apply(graph, TANH, x));
}
