/* Operations that only rearrange: views, copies and concatenation.
 *
 * Each element of a result is one of an input, so backward adds its gradient to that one's. The
 * place is found by taking the same view of the input's gradient. */
#include "autograd/graph.h"

#include "base/size.h"

static tn_status append_view(tn_graph *graph, const api_rule *rule, const tn_strided *view,
                             api_tensor **x)
{
    return api_append(graph, (api_request){rule, view, {*x}, .is_view = true}, x);
}

static tn_status add_gradient_to(tn_strided place, const api_tensor *y)
{
    tn_strided dy = api_gradient_array(y);
    tn_strided_add(&place, &dy, 1);
    return TN_OK;
}

/* For a result that has its input's elements in their order. */
static tn_status in_order_backward(tn_graph *graph, const api_tensor *y)
{
    return graph->device->backend->add(graph->device, api_gradient(api_input_of(y, 0)),
                                       api_gradient(y), api_count(y));
}

static const api_rule in_order = {in_order_backward};

tn_status api_copy(tn_graph *graph, api_tensor **x)
{
    const tn_strided *from = &(*x)->array;
    TN_TRY(api_append(graph, (api_request){&in_order, from, {*x}}, x));
    tn_strided_copy(&(*x)->array, from);
    return TN_OK;
}

tn_status api_unwrap_dense(tn_graph *graph, const tn_tensor *handle, api_tensor **x)
{
    TN_TRY(api_unwrap(graph, handle, x));
    return tn_strided_is_dense(&(*x)->array) ? TN_OK : api_copy(graph, x);
}

tn_status api_reshape(tn_graph *graph, api_tensor **x, const tn_strided *shape)
{
    if (tn_strided_count(shape) != api_count(*x))
        return api_refuse("%s and %s differ in their number of elements", API_SHAPE(*x),
                          tn_strided_describe(shape).text);
    TN_TRY(api_unwrap_dense(graph, &(*x)->handle, x));
    tn_strided view = tn_strided_dense(shape, (*x)->array.data);
    return append_view(graph, &in_order, &view, x);
}

static tn_status reshape(tn_graph *graph, tn_tensor *handle, size_t rank, const size_t *lengths)
{
    api_tensor *x;
    tn_strided shape;
    TN_TRY(api_unwrap(graph, handle, &x));
    TN_TRY(api_check_shape(rank, lengths, &shape));
    return api_reshape(graph, &x, &shape);
}

tn_tensor *tn_reshape(tn_graph *graph, tn_tensor *x, size_t rank, const size_t *shape)
{
    return API_OPERATION(graph, reshape(graph, x, rank, shape));
}

static tn_status detach(tn_graph *graph, tn_tensor *handle)
{
    static const api_rule rule = {NULL};
    api_tensor *x;
    TN_TRY(api_unwrap(graph, handle, &x));
    return append_view(graph, &rule, &x->array, &x);
}

tn_tensor *tn_detach(tn_graph *graph, tn_tensor *x)
{
    return API_OPERATION(graph, detach(graph, x));
}

static tn_status transpose_backward(tn_graph *graph, const api_tensor *y)
{
    (void)graph;
    tn_strided dx = api_gradient_array(api_input_of(y, 0));
    return add_gradient_to(tn_strided_transpose(&dx, y->settings.axis, y->settings.other_axis), y);
}

static tn_status transpose(tn_graph *graph, tn_tensor *handle, int number, int other_number)
{
    static const api_rule rule = {transpose_backward};
    api_tensor *x;
    size_t axis, other_axis;
    TN_TRY(api_unwrap(graph, handle, &x));
    TN_TRY(api_check_axis(x, number, &axis));
    TN_TRY(api_check_axis(x, other_number, &other_axis));
    tn_strided view = tn_strided_transpose(&x->array, axis, other_axis);
    TN_TRY(append_view(graph, &rule, &view, &x));
    x->settings.axis = axis;
    x->settings.other_axis = other_axis;
    return TN_OK;
}

tn_tensor *tn_transpose(tn_graph *graph, tn_tensor *x, int axis, int other_axis)
{
    return API_OPERATION(graph, transpose(graph, x, axis, other_axis));
}

static tn_strided slice_of(tn_strided array, size_t axis, size_t start, size_t length)
{
    array.data += start * array.strides[axis];
    array.lengths[axis] = length;
    return array;
}

static tn_status slice_backward(tn_graph *graph, const api_tensor *y)
{
    (void)graph;
    size_t axis = y->settings.axis;
    tn_strided dx = api_gradient_array(api_input_of(y, 0));
    return add_gradient_to(slice_of(dx, axis, y->settings.start, y->array.lengths[axis]), y);
}

static tn_status slice(tn_graph *graph, tn_tensor *handle, int number, size_t start, size_t length)
{
    static const api_rule rule = {slice_backward};
    api_tensor *x;
    size_t axis;
    TN_TRY(api_unwrap(graph, handle, &x));
    TN_TRY(api_check_axis(x, number, &axis));
    if (length == 0 || tn_size_sum(start, length) > x->array.lengths[axis])
        return api_refuse("axis %d of %s has no slice of %zu from %zu", number, API_SHAPE(x),
                          length, start);
    tn_strided view = slice_of(x->array, axis, start, length);
    TN_TRY(append_view(graph, &rule, &view, &x));
    x->settings.axis = axis;
    x->settings.start = start;
    return TN_OK;
}

tn_tensor *tn_slice(tn_graph *graph, tn_tensor *x, int axis, size_t start, size_t length)
{
    return API_OPERATION(graph, slice(graph, x, axis, start, length));
}

static tn_status concatenate_backward(tn_graph *graph, const api_tensor *y)
{
    (void)graph;
    size_t axis = y->settings.axis;
    for (size_t i = 0, start = 0; i < y->input_count; i++) {
        tn_strided dx = api_gradient_array(api_input_of(y, i));
        tn_strided dy = slice_of(api_gradient_array(y), axis, start, dx.lengths[axis]);
        if (dx.data)
            tn_strided_add(&dx, &dy, 1);
        start += dx.lengths[axis];
    }
    return TN_OK;
}

static tn_status joined_shape(tn_graph *graph, tn_tensor *const *parts, size_t count, int number,
                              tn_strided *shape, size_t *axis)
{
    api_tensor *first, *x;
    if (!parts || count == 0)
        return api_refuse("there are no parts");
    TN_TRY(api_unwrap(graph, parts[0], &first));
    TN_TRY(api_check_axis(first, number, axis));
    *shape = first->array;
    for (size_t i = 1; i < count; i++) {
        TN_TRY(api_unwrap(graph, parts[i], &x));
        tn_strided but_for_axis = x->array;
        but_for_axis.lengths[*axis] = first->array.lengths[*axis];
        if (!tn_strided_same_shape(&but_for_axis, &first->array))
            return api_refuse("%s and %s must agree in all but axis %d", API_SHAPE(first),
                              API_SHAPE(x), number);
        shape->lengths[*axis] = tn_size_sum(shape->lengths[*axis], x->array.lengths[*axis]);
    }
    return TN_OK;
}

static tn_status concatenate(tn_graph *graph, tn_tensor *const *parts, size_t count, int number)
{
    static const api_rule rule = {concatenate_backward};
    api_tensor *x, *y;
    tn_strided shape;
    size_t axis;
    TN_TRY(joined_shape(graph, parts, count, number, &shape, &axis));
    api_request request = {&rule, &shape, .saved_bytes = count * sizeof(api_input)};
    TN_TRY(api_append(graph, request, &y));
    y->inputs = api_saved(y);
    y->settings.axis = axis;
    for (size_t i = 0, start = 0; i < count; i++) {
        TN_TRY(api_unwrap(graph, parts[i], &x));
        api_add_input(y, x);
        tn_strided place = slice_of(y->array, axis, start, x->array.lengths[axis]);
        tn_strided_copy(&place, &x->array);
        start += x->array.lengths[axis];
    }
    return TN_OK;
}

tn_tensor *tn_concatenate(tn_graph *graph, tn_tensor *const *parts, size_t count, int axis)
{
    return API_OPERATION(graph, concatenate(graph, parts, count, axis));
}
