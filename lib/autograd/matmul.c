/* Batched matmul: GEMM over the last two axes, with the others broadcast. */
#include "autograd/graph.h"

#include "cpu/general.h"

static tn_strided transposed(const tn_strided *batch)
{
    return tn_strided_transpose(batch, batch->rank - 2, batch->rank - 1);
}

/*     y = a b:    da = dy b^T,    db = a^T dy */
static tn_status backward(tn_graph *graph, const api_tensor *y)
{
    const api_tensor *a = y->inputs[0].tensor, *b = y->inputs[1].tensor;
    tn_strided dy = api_gradient_array(y);
    tn_matmul_args da = {api_gradient_array(a), dy, transposed(&b->array), .accumulate = true};
    tn_matmul_args db = {api_gradient_array(b), transposed(&a->array), dy, .accumulate = true};
    if (a->requires_grad)
        TN_TRY(tn_cpu_matmul(graph->device, &da));
    return b->requires_grad ? tn_cpu_matmul(graph->device, &db) : TN_OK;
}

static tn_strided with_matrix(tn_strided shape, size_t rows, size_t columns)
{
    shape.lengths[shape.rank - 2] = rows;
    shape.lengths[shape.rank - 1] = columns;
    return shape;
}

static size_t height(const api_tensor *x)
{
    return x->array.lengths[x->array.rank - 2];
}

/* Broadcasts an operand to the result's batch axes, with matrices that GEMM can read in place. */
static tn_status prepare(tn_graph *graph, api_tensor **x, const tn_strided *result)
{
    const tn_strided *array = &(*x)->array;
    if (array->strides[array->rank - 1] != 1 && array->strides[array->rank - 2] != 1)
        TN_TRY(api_copy(graph, x));
    tn_strided shape = with_matrix(*result, height(*x), api_width(*x));
    return api_broadcast(graph, x, &shape);
}

static tn_status multiply(tn_graph *graph, api_tensor *a, api_tensor *b, const tn_strided *shape,
                          api_tensor **y)
{
    static const api_rule rule = {backward, .reads_inputs = true};
    TN_TRY(prepare(graph, &a, shape));
    TN_TRY(prepare(graph, &b, shape));
    TN_TRY(api_append(graph, (api_request){&rule, shape, {a, b}}, y));
    return tn_cpu_matmul(graph->device, &(tn_matmul_args){(*y)->array, a->array, b->array});
}

static tn_status matmul(tn_graph *graph, tn_tensor *left, tn_tensor *right)
{
    api_tensor *a, *b, *y;
    tn_strided shape;
    TN_TRY(api_unwrap(graph, left, &a));
    TN_TRY(api_unwrap(graph, right, &b));
    if (a->array.rank < 2 || b->array.rank < 2 || api_width(a) != height(b) ||
        !api_common_shape(a, b, 2, &shape))
        return api_refuse("cannot multiply %s by %s; expected [..., m, k] and [..., k, n], with "
                          "first axes that broadcast",
                          API_SHAPE(a), API_SHAPE(b));
    shape = with_matrix(shape, height(a), api_width(b));
    if (a->array.rank == 2 || b->array.rank > 2)
        return multiply(graph, a, b, &shape, &y);

    /* A batch times one matrix is one tall GEMM, and b's gradient then needs no batch axes. */
    tn_strided tall = {.rank = 2, .lengths = {api_count(a) / api_width(a), api_width(a)}};
    TN_TRY(api_reshape(graph, &a, &tall));
    tall.lengths[1] = api_width(b);
    TN_TRY(multiply(graph, a, b, &tall, &y));
    return api_reshape(graph, &y, &shape);
}

tn_tensor *tn_matmul(tn_graph *graph, tn_tensor *a, tn_tensor *b)
{
    return API_OPERATION(graph, matmul(graph, a, b));
}
