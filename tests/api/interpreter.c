/* What each public operation means. */
#include "api/program.h"

#include <math.h>

/* The index of an element, along each of `rank` axes. */
typedef shape place;

size_t element_count(shape of)
{
    size_t count = 1;
    for (size_t axis = 0; axis < of.rank; axis++)
        count *= of.lengths[axis];
    return count;
}

static place place_of(shape of, size_t index)
{
    place at = of;
    for (size_t axis = of.rank; axis-- > 0; index /= of.lengths[axis])
        at.lengths[axis] = index % of.lengths[axis];
    return at;
}

static place moved(place at, size_t axis, size_t to)
{
    at.lengths[axis] = to;
    return at;
}

/* Broadcasts: axes are matched from the end, and one of length 1 ignores its index. */
static double get(const step *x, place at)
{
    size_t index = 0;
    for (size_t axis = 0; axis < x->shape.rank; axis++) {
        size_t length = x->shape.lengths[axis];
        index = index * length + (length > 1 ? at.lengths[at.rank - x->shape.rank + axis] : 0);
    }
    return x->values[index];
}

static size_t width_of(const step *x)
{
    return x->shape.lengths[x->shape.rank - 1];
}

static double dot(const double *a, const double *b, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

static double total(const double *values, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += values[i];
    return sum;
}

static double along_axis(const step *y, const step *x, place at)
{
    double sum = 0, exponentials = 0;
    size_t length = x->shape.lengths[y->axis];
    for (size_t i = 0; i < length; i++) {
        sum += get(x, moved(at, y->axis, i));
        exponentials += exp(get(x, moved(at, y->axis, i)));
    }
    if (y->kind == SUM_AXIS || y->kind == MEAN_AXIS)
        return y->kind == SUM_AXIS ? sum : sum / (double)length;
    double share = exp(get(x, at)) / exponentials;
    return y->kind == SOFTMAX ? share : log(share);
}

static double matmul(const step *a, const step *b, place at)
{
    double sum = 0;
    for (size_t k = 0; k < width_of(a); k++)
        sum += get(a, moved(at, at.rank - 1, k)) * get(b, moved(at, at.rank - 2, k));
    return sum;
}

static double concatenate(const step *y, const step *const parts[3], place at)
{
    size_t part = 0;
    for (; part < 2 && at.lengths[y->axis] >= parts[part]->shape.lengths[y->axis]; part++)
        at.lengths[y->axis] -= parts[part]->shape.lengths[y->axis];
    return get(parts[part], at);
}

static double norm(const step *y, const double *row, size_t column)
{
    size_t width = width_of(y);
    double mean = y->kind == LAYER_NORM ? total(row, width) / (double)width : 0, squares = 0;
    for (size_t i = 0; i < width; i++)
        squares += (row[i] - mean) * (row[i] - mean);
    return (row[column] - mean) / sqrt(squares / (double)width + y->number);
}

static double rotary(const step *y, const step *x, place at, size_t index)
{
    size_t half = width_of(y) / y->heads / 2, channel = index % (2 * half);
    double position = (double)(y->start + at.lengths[at.rank - 2]);
    double angle = position / pow(y->number, (double)(channel % half) / (double)half);
    double partner = channel < half ? -x->values[index + half] : x->values[index - half];
    return x->values[index] * cos(angle) + partner * sin(angle);
}

static double attention(const step *y, const step *const in[3], size_t index)
{
    size_t rank = y->shape.rank, width = width_of(y), size = width / y->heads;
    size_t queries = y->shape.lengths[rank - 2], keys = in[1]->shape.lengths[rank - 2];
    size_t row = index / width, sequence = row / queries;
    size_t kv_head = index % width / size / (width / width_of(in[1]));
    const double *query = in[0]->values + index - index % size;
    double sum = 0, weighted = 0;
    for (size_t j = 0; j < (y->padded ? y->key_counts[sequence] : keys); j++) {
        if (y->causal && j + queries > row % queries + keys)
            continue;
        size_t head = (sequence * keys + j) * width_of(in[1]) + kv_head * size;
        double weight = exp(dot(query, in[1]->values + head, size) / sqrt((double)size));
        sum += weight;
        weighted += weight * in[2]->values[head + index % size];
    }
    return sum > 0 ? weighted / sum : 0;
}

static double cross_entropy(const step *y, const step *x)
{
    size_t classes = width_of(x), used = 0;
    double loss = 0;
    for (size_t row = 0; row < element_count(x->shape) / classes; row++) {
        if (y->ids[row] < 0)
            continue;
        const double *logits = x->values + row * classes;
        double sum = 0;
        for (size_t i = 0; i < classes; i++)
            sum += exp(logits[i]);
        loss += log(sum) - (1.0 - y->number) * logits[y->ids[row]] -
                y->number * total(logits, classes) / (double)classes;
        used++;
    }
    return used > 0 ? loss / (double)used : 0;
}

static double layer_element(const step *y, const step *const in[3], place at, size_t index)
{
    if (y->kind == CROSS_ENTROPY)
        return cross_entropy(y, in[0]);
    size_t row = index / width_of(y), column = index % width_of(y), width = width_of(in[0]);
    double bias = y->inputs[2] == NO_INPUT ? 0 : in[2]->values[column];
    switch (y->kind) {
    case EMBEDDING:
        return in[0]->values[(size_t)y->ids[row] * width + column];
    case LINEAR:
        return dot(in[0]->values + row * width, in[1]->values + column * width, width) + bias;
    case ROTARY:
        return rotary(y, in[0], at, index);
    case ATTENTION:
        return attention(y, in, index);
    default:
        return norm(y, in[0]->values + row * width, column) * in[1]->values[column] + bias;
    }
}

static double element(const step *y, const step *const in[3], size_t index)
{
    const step *x = in[0];
    place at = place_of(y->shape, index);
    switch (y->kind) {
    case VARIABLE:
    case CONSTANT:
        return y->values[index];
    case ADD:
        return get(x, at) + get(in[1], at);
    case SUBTRACT:
        return get(x, at) - get(in[1], at);
    case MULTIPLY:
        return get(x, at) * get(in[1], at);
    case DIVIDE:
        return get(x, at) / get(in[1], at);
    case MATMUL:
        return matmul(x, in[1], at);
    case RELU:
        return fmax(x->values[index], 0);
    case GELU:
        return x->values[index] * (1 + erf(x->values[index] / sqrt(2))) / 2;
    case SIGMOID:
        return 1 / (1 + exp(-x->values[index]));
    case TANH:
        return tanh(x->values[index]);
    case SOFTMAX:
    case LOG_SOFTMAX:
    case SUM_AXIS:
    case MEAN_AXIS:
        return along_axis(y, x, at);
    case SUM_ALL:
        return total(x->values, element_count(x->shape));
    case MEAN_ALL:
        return total(x->values, element_count(x->shape)) / (double)element_count(x->shape);
    case RESHAPE:
        return x->values[index];
    case TRANSPOSE:
        return get(x, moved(moved(at, y->axis, at.lengths[y->other_axis]), y->other_axis,
                            at.lengths[y->axis]));
    case SLICE:
        return get(x, moved(at, y->axis, y->start + at.lengths[y->axis]));
    case CONCATENATE:
        return concatenate(y, in, at);
    default:
        return layer_element(y, in, at, index);
    }
}

void interpret(program *code, size_t index)
{
    step *y = &code->steps[index];
    const step *in[3];
    for (size_t i = 0; i < 3; i++)
        in[i] = y->inputs[i] == NO_INPUT ? y : &code->steps[y->inputs[i]];
    for (size_t i = 0, count = element_count(y->shape); i < count; i++)
        y->values[i] = element(y, in, i);
}
