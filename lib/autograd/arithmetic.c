/* Elementwise add, subtract, multiply and divide. Both operands are first broadcast to the result's
 * shape, by views whose own backward does the summing. */
#include "autograd/graph.h"

typedef enum operator_kind {
    ADD,
    SUBTRACT,
    MULTIPLY,
    DIVIDE,
} operator_kind;

/* A run of both operands. It begins at element `first` of the result and of all gradients. */
typedef struct operands {
    const float *a, *b;
    size_t a_step, b_step, first, length;
} operands;

static operands operands_of(const api_tensor *y, const tn_runs *runs, size_t run)
{
    const tn_strided *a = &y->inputs[0].tensor->array, *b = &y->inputs[1].tensor->array;
    return (operands){.a = a->data + tn_strided_offset(a, runs->axes, run),
                      .b = b->data + tn_strided_offset(b, runs->axes, run),
                      .a_step = runs->steps[0],
                      .b_step = runs->steps[1],
                      .first = run * runs->length,
                      .length = runs->length};
}

static tn_runs runs_of(const api_tensor *y)
{
    return tn_strided_runs(&y->inputs[0].tensor->array, &y->inputs[1].tensor->array);
}

static void forward_run(operator_kind kind, operands run, float *y)
{
    for (size_t i = 0; i < run.length; i++) {
        float a = run.a[i * run.a_step], b = run.b[i * run.b_step];
        y[run.first + i] = kind == ADD        ? a + b
                           : kind == SUBTRACT ? a - b
                           : kind == MULTIPLY ? a * b
                                              : a / b;
    }
}

/*     y = a + sign b:    da = dy,    db = sign dy */
static tn_status add_or_subtract_backward(const api_tensor *y, float sign)
{
    tn_strided dy = api_gradient_array(y);
    for (size_t i = 0; i < 2; i++) {
        tn_strided dx = api_gradient_array(y->inputs[i].tensor);
        if (dx.data)
            tn_strided_add(&dx, &dy, i == 0 ? 1 : sign);
    }
    return TN_OK;
}

/*     y = a b:      da = dy b,      db = dy a
 *     y = a / b:    da = dy / b,    db = -(dy / b) (a / b) */
static tn_status multiply_or_divide_backward(const api_tensor *y, operator_kind kind)
{
    const float *dy = api_gradient(y);
    float *da = api_gradient(y->inputs[0].tensor), *db = api_gradient(y->inputs[1].tensor);
    tn_runs runs = runs_of(y);
    for (size_t number = 0; number < runs.count; number++) {
        operands run = operands_of(y, &runs, number);
        for (size_t i = 0, at = run.first; i < run.length; i++, at++) {
            float a = run.a[i * run.a_step], b = run.b[i * run.b_step];
            if (da)
                da[at] += kind == MULTIPLY ? dy[at] * b : dy[at] / b;
            if (db)
                db[at] += kind == MULTIPLY ? dy[at] * a : -(dy[at] / b) * (a / b);
        }
    }
    return TN_OK;
}

static tn_status backward(tn_graph *graph, const api_tensor *y)
{
    (void)graph;
    operator_kind kind = (operator_kind)y->settings.kind;
    if (kind == ADD || kind == SUBTRACT)
        return add_or_subtract_backward(y, kind == ADD ? 1 : -1);
    return multiply_or_divide_backward(y, kind);
}

static tn_status combine(tn_graph *graph, operator_kind kind, tn_tensor *left, tn_tensor *right)
{
    static const api_rule sum = {backward}, product = {backward, .reads_inputs = true};
    api_tensor *a, *b, *y;
    tn_strided shape;
    TN_TRY(api_unwrap(graph, left, &a));
    TN_TRY(api_unwrap(graph, right, &b));
    if (!api_common_shape(a, b, 0, &shape))
        return api_refuse("%s and %s do not broadcast to one shape", API_SHAPE(a), API_SHAPE(b));
    TN_TRY(api_broadcast(graph, &a, &shape));
    TN_TRY(api_broadcast(graph, &b, &shape));
    const api_rule *rule = kind == ADD || kind == SUBTRACT ? &sum : &product;
    TN_TRY(api_append(graph, (api_request){rule, &shape, {a, b}}, &y));
    y->settings.kind = kind;
    tn_runs runs = runs_of(y);
    for (size_t run = 0; run < runs.count; run++)
        forward_run(kind, operands_of(y, &runs, run), y->array.data);
    return TN_OK;
}

tn_tensor *tn_add(tn_graph *graph, tn_tensor *a, tn_tensor *b)
{
    return API_OPERATION(graph, combine(graph, ADD, a, b));
}

tn_tensor *tn_subtract(tn_graph *graph, tn_tensor *a, tn_tensor *b)
{
    return API_OPERATION(graph, combine(graph, SUBTRACT, a, b));
}

tn_tensor *tn_multiply(tn_graph *graph, tn_tensor *a, tn_tensor *b)
{
    return API_OPERATION(graph, combine(graph, MULTIPLY, a, b));
}

tn_tensor *tn_divide(tn_graph *graph, tn_tensor *a, tn_tensor *b)
{
    return API_OPERATION(graph, combine(graph, DIVIDE, a, b));
}
