/* Softmax and its logarithm along any axis. */
#include "autograd/graph.h"

#include <math.h>

typedef enum form {
    PLAIN,
    LOGARITHM,
} form;

/* The elements of a dense array that differ only along one axis: first, first + step, ... */
typedef struct line {
    size_t first, step, end;
} line;

static size_t line_count(const api_tensor *y)
{
    return api_count(y) / y->array.lengths[y->settings.axis];
}

static line line_of(const api_tensor *y, size_t index)
{
    size_t step = y->array.strides[y->settings.axis];
    size_t span = step * y->array.lengths[y->settings.axis];
    size_t first = index / step * span + index % step;
    return (line){first, step, first + span};
}

/* The maximum is subtracted first, so that no exponential overflows. */
static void forward_line(form kind, line along, const float *x, float *y)
{
    float largest = -INFINITY;
    for (size_t i = along.first; i < along.end; i += along.step)
        largest = x[i] > largest ? x[i] : largest;
    double sum = 0;
    for (size_t i = along.first; i < along.end; i += along.step) {
        y[i] = expf(x[i] - largest);
        sum += y[i];
    }
    float share = (float)(1 / sum), log_sum = (float)log(sum);
    for (size_t i = along.first; i < along.end; i += along.step)
        y[i] = kind == PLAIN ? y[i] * share : (x[i] - largest) - log_sum;
}

/*     y = softmax(x):        dx[i] = y[i] (dy[i] - sum_j dy[j] y[j])
 *     y = log softmax(x):    dx[i] = dy[i] - exp(y[i]) sum_j dy[j] */
static void backward_line(form kind, line along, const float *y, const float *dy, float *dx)
{
    double sum = 0;
    for (size_t i = along.first; i < along.end; i += along.step)
        sum += kind == PLAIN ? dy[i] * y[i] : dy[i];
    for (size_t i = along.first; i < along.end; i += along.step)
        dx[i] += kind == PLAIN ? y[i] * (dy[i] - (float)sum) : dy[i] - expf(y[i]) * (float)sum;
}

static tn_status softmax_backward(tn_graph *graph, const api_tensor *y)
{
    (void)graph;
    for (size_t i = 0, count = line_count(y); i < count; i++)
        backward_line((form)y->settings.kind, line_of(y, i), y->array.data, api_gradient(y),
                      api_gradient(y->inputs[0].tensor));
    return TN_OK;
}

static tn_status softmax(tn_graph *graph, form kind, tn_tensor *handle, int number)
{
    static const api_rule rule = {softmax_backward};
    api_tensor *x, *y;
    size_t axis;
    TN_TRY(api_unwrap_dense(graph, handle, &x));
    TN_TRY(api_check_axis(x, number, &axis));
    TN_TRY(api_append(graph, (api_request){&rule, &x->array, {x}}, &y));
    y->settings.kind = kind;
    y->settings.axis = axis;
    for (size_t i = 0, count = line_count(y); i < count; i++)
        forward_line(kind, line_of(y, i), x->array.data, y->array.data);
    return TN_OK;
}

tn_tensor *tn_softmax(tn_graph *graph, tn_tensor *x, int axis)
{
    return API_OPERATION(graph, softmax(graph, PLAIN, x, axis));
}

tn_tensor *tn_log_softmax(tn_graph *graph, tn_tensor *x, int axis)
{
    return API_OPERATION(graph, softmax(graph, LOGARITHM, x, axis));
}
