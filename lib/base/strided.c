/* Arrays with several axes: their geometry, and copying and adding between them. */
#include "base/strided.h"

#include "base/size.h"

#include <stdio.h>
#include <string.h>

size_t tn_strided_count(const tn_strided *array)
{
    size_t count = 1;
    for (size_t axis = 0; axis < array->rank; axis++)
        count = tn_size_product(count, array->lengths[axis]);
    return count;
}

tn_strided tn_strided_dense(const tn_strided *shape, float *data)
{
    tn_strided dense = *shape;
    dense.data = data;
    for (size_t axis = dense.rank, stride = 1; axis-- > 0; stride *= dense.lengths[axis])
        dense.strides[axis] = stride;
    return dense;
}

bool tn_strided_is_dense(const tn_strided *array)
{
    for (size_t axis = array->rank, stride = 1; axis-- > 0; stride *= array->lengths[axis])
        if (array->lengths[axis] > 1 && array->strides[axis] != stride)
            return false;
    return true;
}

bool tn_strided_same_shape(const tn_strided *a, const tn_strided *b)
{
    return a->rank == b->rank && memcmp(a->lengths, b->lengths, a->rank * sizeof(size_t)) == 0;
}

tn_strided tn_strided_broadcast(const tn_strided *array, const tn_strided *shape)
{
    tn_strided view = *shape;
    view.data = array->data;
    size_t added = shape->rank - array->rank;
    for (size_t axis = 0; axis < view.rank; axis++) {
        bool repeats = axis < added || array->lengths[axis - added] != view.lengths[axis];
        view.strides[axis] = repeats ? 0 : array->strides[axis - added];
    }
    return view;
}

tn_strided tn_strided_transpose(const tn_strided *array, size_t axis, size_t other_axis)
{
    tn_strided view = *array;
    view.lengths[axis] = array->lengths[other_axis];
    view.strides[axis] = array->strides[other_axis];
    view.lengths[other_axis] = array->lengths[axis];
    view.strides[other_axis] = array->strides[axis];
    return view;
}

size_t tn_strided_offset(const tn_strided *array, size_t axes, size_t index)
{
    size_t offset = 0;
    for (size_t axis = axes; axis-- > 0; index /= array->lengths[axis])
        offset += index % array->lengths[axis] * array->strides[axis];
    return offset;
}

/* A run takes in the last axes for as long as each carries on where the one after it ends. */
tn_runs tn_strided_runs(const tn_strided *a, const tn_strided *b)
{
    tn_runs runs = {.length = 1, .axes = a->rank};
    for (; runs.axes > 0; runs.axes--) {
        size_t axis = runs.axes - 1;
        if (runs.length == 1) {
            runs.steps[0] = a->strides[axis];
            runs.steps[1] = b->strides[axis];
        } else if (a->lengths[axis] > 1 && (a->strides[axis] != runs.steps[0] * runs.length ||
                                            b->strides[axis] != runs.steps[1] * runs.length)) {
            break;
        }
        runs.length *= a->lengths[axis];
    }
    runs.count = tn_strided_count(a) / runs.length;
    return runs;
}

void tn_strided_copy(const tn_strided *to, const tn_strided *from)
{
    tn_runs runs = tn_strided_runs(to, from);
    for (size_t run = 0; run < runs.count; run++) {
        float *y = to->data + tn_strided_offset(to, runs.axes, run);
        const float *x = from->data + tn_strided_offset(from, runs.axes, run);
#pragma omp simd
        for (size_t i = 0; i < runs.length; i++)
            y[i * runs.steps[0]] = x[i * runs.steps[1]];
    }
}

void tn_strided_add(const tn_strided *to, const tn_strided *from, float factor)
{
    tn_runs runs = tn_strided_runs(to, from);
    for (size_t run = 0; run < runs.count; run++) {
        float *y = to->data + tn_strided_offset(to, runs.axes, run);
        const float *x = from->data + tn_strided_offset(from, runs.axes, run);
#pragma omp simd
        for (size_t i = 0; i < runs.length; i++)
            y[i * runs.steps[0]] += factor * x[i * runs.steps[1]];
    }
}

static double sum_run(const float *x, size_t step, size_t length)
{
    double sum = 0;
    for (size_t i = 0; i < length; i++)
        sum += x[i * step];
    return sum;
}

void tn_strided_sum(double *sums, const tn_strided *places, const tn_strided *from)
{
    tn_runs runs = tn_strided_runs(places, from);
    for (size_t run = 0; run < runs.count; run++) {
        double *y = sums + tn_strided_offset(places, runs.axes, run);
        const float *x = from->data + tn_strided_offset(from, runs.axes, run);
        if (runs.steps[0] == 0)
            *y += sum_run(x, runs.steps[1], runs.length);
        else
            for (size_t i = 0; i < runs.length; i++)
                y[i * runs.steps[0]] += x[i * runs.steps[1]];
    }
}

tn_shape_text tn_strided_describe(const tn_strided *array)
{
    tn_shape_text shape = {"["};
    size_t used = 1;
    for (size_t axis = 0; axis < array->rank; axis++)
        used += (size_t)snprintf(shape.text + used, sizeof shape.text - used, "%s%zu",
                                 axis > 0 ? ", " : "", array->lengths[axis]);
    shape.text[used] = ']';
    return shape;
}
