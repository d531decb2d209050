/* Softmax and its logarithm along any axis, and the cross-entropy loss that is built on that. */
#include "api/graph.h"

#include "base/size.h"

#include <math.h>
#include <string.h>
#include <tensor/nn.h>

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

/* The largest is taken off first, so that no exponential overflows. */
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

static tn_status softmax(tn_graph *graph, form kind, tn_tensor *handle, int number, api_tensor **y)
{
    static const api_rule rule = {softmax_backward};
    api_tensor *x;
    size_t axis;
    TN_TRY(api_take_dense(graph, handle, &x));
    TN_TRY(api_take_axis(x, number, &axis));
    TN_TRY(api_append(graph, (api_request){&rule, &x->array, {x}}, y));
    (*y)->settings.kind = kind;
    (*y)->settings.axis = axis;
    for (size_t i = 0, count = line_count(*y); i < count; i++)
        forward_line(kind, line_of(*y, i), x->array.data, (*y)->array.data);
    return TN_OK;
}

tn_tensor *tn_softmax(tn_graph *graph, tn_tensor *x, int axis)
{
    api_tensor *y;
    return API_OPERATION(graph, softmax(graph, PLAIN, x, axis, &y));
}

tn_tensor *tn_log_softmax(tn_graph *graph, tn_tensor *x, int axis)
{
    api_tensor *y;
    return API_OPERATION(graph, softmax(graph, LOGARITHM, x, axis, &y));
}

/* With l = log softmax(logits), and over the rows that have a target:
 *
 *     loss = -sum_rows (on_target l[target] + on_each sum_i l[i])
 *
 * That is linear in l, so its gradient is those two weights, negated. */
typedef struct loss_weights {
    double on_target, on_each;
    int32_t targets[];
} loss_weights;

static tn_status loss_backward(tn_graph *graph, const api_tensor *y)
{
    (void)graph;
    const api_tensor *logs = y->inputs[0].tensor;
    const loss_weights *weights = api_saved(y);
    size_t classes = api_width(logs), rows = api_count(logs) / classes;
    float dy = *api_gradient(y), each = (float)(dy * weights->on_each);
    for (size_t row = 0; row < rows; row++) {
        if (weights->targets[row] == TN_NO_TARGET)
            continue;
        float *dl = api_gradient(logs) + row * classes;
        dl[weights->targets[row]] -= (float)(dy * weights->on_target);
        for (size_t i = 0; i < classes && weights->on_each > 0; i++)
            dl[i] -= each;
    }
    return TN_OK;
}

static double loss_of(const api_tensor *logs, const loss_weights *weights)
{
    size_t classes = api_width(logs), rows = api_count(logs) / classes;
    double loss = 0;
    for (size_t row = 0; row < rows; row++) {
        if (weights->targets[row] == TN_NO_TARGET)
            continue;
        const float *l = logs->array.data + row * classes;
        loss -= weights->on_target * l[weights->targets[row]];
        /* Not with a weight of 0, since a class that is masked out has an l of -infinity. */
        for (size_t i = 0; i < classes && weights->on_each > 0; i++)
            loss -= weights->on_each * l[i];
    }
    return loss;
}

static tn_status count_targets(const api_tensor *logs, const int32_t *targets, size_t count,
                               size_t *used)
{
    size_t classes = api_width(logs), rows = api_count(logs) / classes;
    if (!targets)
        return api_refuse("the array of targets is NULL");
    if (count != rows)
        return api_refuse("logits of %s take %zu targets, not %zu", API_SHAPE(logs), rows, count);
    for (size_t row = 0; row < rows; row++) {
        if (targets[row] == TN_NO_TARGET)
            continue;
        if ((size_t)targets[row] >= classes)
            return api_refuse("target %zu is %d, but there are %zu classes", row, targets[row],
                              classes);
        ++*used;
    }
    return TN_OK;
}

static tn_status cross_entropy(tn_graph *graph, tn_tensor *logits, const int32_t *targets,
                               size_t count, float smoothing)
{
    static const api_rule rule = {loss_backward};
    api_tensor *logs, *y;
    size_t used = 0;
    TN_TRY(api_check_share("the smoothing", smoothing));
    TN_TRY(softmax(graph, LOGARITHM, logits, -1, &logs));
    TN_TRY(count_targets(logs, targets, count, &used));
    size_t bytes = sizeof(loss_weights) + count * sizeof *targets;
    TN_TRY(api_append(graph, (api_request){&rule, &(tn_strided){0}, {logs}, .saved_bytes = bytes},
                      &y));
    loss_weights *weights = api_saved(y);
    double share = 1 / (double)tn_max(used, 1);
    weights->on_target = share * (1 - smoothing);
    weights->on_each = share * smoothing / (double)api_width(logs);
    memcpy(weights->targets, targets, count * sizeof *targets);
    *y->array.data = (float)loss_of(logs, weights);
    return TN_OK;
}

tn_tensor *tn_nn_cross_entropy(tn_graph *graph, tn_tensor *logits, const int32_t *targets,
                               size_t count, float smoothing)
{
    return API_OPERATION(graph, cross_entropy(graph, logits, targets, count, smoothing));
}
