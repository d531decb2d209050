/* Reductions (sum and mean) and broadcasting, each of which is the other's backward. */
#include "autograd/graph.h"

#include "base/size.h"

#include <string.h>

/* Adds to each element of a dense array `factor` times the sum of those of `from` that it would be
 * broadcast to. Sums are doubles: a float stops counting at 2^24 ones. */
static tn_status add_sums(tn_graph *graph, const tn_strided *to, const tn_strided *from,
                          double factor)
{
    size_t count = tn_strided_count(to);
    TN_SCOPED(api_scratch) scratch = {0};
    TN_TRY(api_scratch_allocate(graph, count * sizeof(double), &scratch));
    double *sums = scratch.memory.data;
    memset(sums, 0, count * sizeof *sums);
    tn_strided places = tn_strided_broadcast(to, from);
    tn_strided_sum(sums, &places, from);
    for (size_t i = 0; i < count; i++)
        to->data[i] += (float)(factor * sums[i]);
    return TN_OK;
}

static tn_status broadcast_backward(tn_graph *graph, const api_tensor *y)
{
    tn_strided dx = api_gradient_array(api_input_of(y, 0)), dy = api_gradient_array(y);
    return add_sums(graph, &dx, &dy, 1);
}

tn_status api_broadcast(tn_graph *graph, api_tensor **x, const tn_strided *shape)
{
    static const api_rule rule = {broadcast_backward};
    if (tn_strided_same_shape(&(*x)->array, shape))
        return TN_OK;
    tn_strided view = tn_strided_broadcast(&(*x)->array, shape);
    return api_append(graph, (api_request){&rule, &view, {*x}, .is_view = true}, x);
}

/* Axes are matched from the end, and one that is missing has a length of 1. */
static size_t length_from_end(const api_tensor *x, size_t back)
{
    return back < x->array.rank ? x->array.lengths[x->array.rank - 1 - back] : 1;
}

bool api_common_shape(const api_tensor *a, const api_tensor *b, size_t skipped, tn_strided *shape)
{
    *shape = (tn_strided){.rank = tn_max(a->array.rank, b->array.rank)};
    for (size_t back = 0; back < shape->rank; back++) {
        size_t of_a = length_from_end(a, back);
        size_t of_b = back < skipped ? 1 : length_from_end(b, back);
        if (of_a != of_b && of_a != 1 && of_b != 1)
            return false;
        shape->lengths[shape->rank - 1 - back] = tn_max(of_a, of_b);
    }
    return true;
}

static tn_status reduce_backward(tn_graph *graph, const api_tensor *y)
{
    (void)graph;
    tn_strided dx = api_gradient_array(api_input_of(y, 0)), dy = api_gradient_array(y);
    dy = tn_strided_broadcast(&dy, &dx);
    tn_strided_add(&dx, &dy, y->settings.factor);
    return TN_OK;
}

typedef enum reduction {
    SUM,
    MEAN,
} reduction;

/* Along an axis, or with NULL over everything. */
static tn_status reduce(tn_graph *graph, reduction kind, tn_tensor *handle, const int *number)
{
    static const api_rule rule = {reduce_backward};
    api_tensor *x, *y;
    TN_TRY(api_unwrap(graph, handle, &x));
    tn_strided shape = {0};
    if (number) {
        size_t axis;
        TN_TRY(api_check_axis(x, *number, &axis));
        shape = x->array;
        shape.lengths[axis] = 1;
    }
    TN_TRY(api_append(graph, (api_request){&rule, &shape, {x}}, &y));
    double factor = kind == MEAN ? (double)api_count(y) / (double)api_count(x) : 1;
    y->settings.factor = (float)factor;
    memset(y->array.data, 0, api_count(y) * sizeof(float));
    return add_sums(graph, &y->array, &x->array, factor);
}

tn_tensor *tn_sum_axis(tn_graph *graph, tn_tensor *x, int axis)
{
    return API_OPERATION(graph, reduce(graph, SUM, x, &axis));
}

tn_tensor *tn_mean_axis(tn_graph *graph, tn_tensor *x, int axis)
{
    return API_OPERATION(graph, reduce(graph, MEAN, x, &axis));
}

tn_tensor *tn_sum_all(tn_graph *graph, tn_tensor *x)
{
    return API_OPERATION(graph, reduce(graph, SUM, x, NULL));
}

tn_tensor *tn_mean_all(tn_graph *graph, tn_tensor *x)
{
    return API_OPERATION(graph, reduce(graph, MEAN, x, NULL));
}
