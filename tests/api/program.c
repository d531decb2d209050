/* Drawing a random program. A step takes any earlier result, so tensors are used several times,
 * even by one operation, and some are never used. */
#include "api/program.h"

#include "api/support.h"

#include <math.h>

enum {
    OPERATIONS = 10,
    LONGEST = 4, /* of an axis that is drawn */
};

typedef struct maker {
    program *code;
    uint64_t random;
    bool has_failed; /* the step being drawn cannot be */
} maker;

static size_t below(maker *make, size_t limit)
{
    return (size_t)((next_random(&make->random) + 1) / 2 * (double)limit);
}

static bool one_in(maker *make, size_t count)
{
    return below(make, count) == 0;
}

static size_t any_length(maker *make)
{
    return 1 + below(make, LONGEST);
}

static size_t any_divisor(maker *make, size_t number)
{
    size_t divisor = 1 + below(make, number);
    while (number % divisor != 0)
        divisor--;
    return divisor;
}

static shape with(shape of, size_t axis, size_t length)
{
    of.lengths[axis] = length;
    return of;
}

static bool same_shape(shape a, shape b)
{
    return a.rank == b.rank && memcmp(a.lengths, b.lengths, a.rank * sizeof(size_t)) == 0;
}

static int add_step(maker *make, step next)
{
    make->has_failed |= element_count(next.shape) > MOST_ELEMENTS;
    if (make->has_failed)
        return 0;
    next.is_in_loss = next.kind > CONSTANT && !one_in(make, 3);
    for (size_t i = 0; i < element_count(next.shape); i++) {
        next.values[i] = (float)(1.5 * next_random(&make->random));
        next.weights[i] = (float)next_random(&make->random);
    }
    make->code->steps[make->code->count] = next;
    interpret(make->code, make->code->count);
    return (int)make->code->count++;
}

/* A tensor of this shape: an earlier one, a new one, or a transposed view of a new one. */
static int partner(maker *make, shape wanted)
{
    for (size_t i = make->code->count; i-- > 0;)
        if (same_shape(make->code->steps[i].shape, wanted) && one_in(make, 2))
            return (int)i;
    step leaf = {one_in(make, 4) ? CONSTANT : VARIABLE, {NO_INPUT, NO_INPUT, NO_INPUT}, wanted};
    if (wanted.rank < 2 || one_in(make, 2))
        return add_step(make, leaf);
    size_t a = below(make, wanted.rank), b = below(make, wanted.rank);
    leaf.shape = with(with(wanted, a, wanted.lengths[b]), b, wanted.lengths[a]);
    return add_step(make,
                    (step){TRANSPOSE, {add_step(make, leaf), NO_INPUT, NO_INPUT}, wanted, a, b});
}

/* A shape that broadcasts with *result in all but its last `spared` axes. *result becomes what the
 * two broadcast to. */
static shape broadcast_partner(maker *make, shape *result, size_t spared)
{
    shape x = *result;
    shape other = {one_in(make, 2) ? x.rank : spared + below(make, MOST_AXES + 1 - spared)};
    result->rank = x.rank > other.rank ? x.rank : other.rank;
    for (size_t back = 1; back <= result->rank; back++) {
        size_t length = back <= x.rank ? x.lengths[x.rank - back] : 1;
        if (back <= other.rank && back > spared) {
            bool is_one = one_in(make, 3);
            length = length == 1 && !is_one ? any_length(make) : length;
            other.lengths[other.rank - back] = is_one ? 1 : length;
        }
        result->lengths[result->rank - back] = length;
    }
    return other;
}

static void draw_arithmetic(maker *make, step *y)
{
    int x = y->inputs[0];
    size_t side = below(make, 2);
    y->inputs[side] = partner(make, broadcast_partner(make, &y->shape, 0));
    y->inputs[!side] = x;
}

static void draw_matmul(maker *make, step *y)
{
    size_t depth = y->shape.lengths[y->shape.rank - 1];
    shape b = broadcast_partner(make, &y->shape, 2);
    b.lengths[b.rank - 2] = depth;
    b.lengths[b.rank - 1] = y->shape.lengths[y->shape.rank - 1] = any_length(make);
    y->inputs[1] = partner(make, b);
}

static void draw_reshape(maker *make, step *y)
{
    size_t rest = element_count(y->shape);
    y->shape.rank = 1 + below(make, MOST_AXES);
    for (size_t axis = y->shape.rank; axis-- > 0; rest /= y->shape.lengths[axis])
        y->shape.lengths[axis] = axis > 0 ? any_divisor(make, rest) : rest;
}

static void draw_rearrangement(maker *make, step *y)
{
    shape x = y->shape;
    size_t *length = &y->shape.lengths[y->axis];
    if (y->kind == TRANSPOSE) {
        *length = x.lengths[y->other_axis];
        y->shape.lengths[y->other_axis] = x.lengths[y->axis];
    } else if (y->kind == SLICE) {
        y->start = below(make, *length);
        *length = 1 + below(make, *length - y->start);
    } else {
        for (size_t i = 1, parts = 1 + below(make, 3); i < parts; i++) {
            size_t more = any_length(make);
            y->inputs[i] = partner(make, with(x, y->axis, more));
            *length += more;
        }
    }
}

static void draw_attention(maker *make, step *y)
{
    size_t last = y->shape.rank - 1, width = y->shape.lengths[last];
    shape keys = with(y->shape, last, width / any_divisor(make, y->heads));
    keys.lengths[last - 1] = any_length(make);
    y->inputs[1] = partner(make, keys);
    y->inputs[2] = partner(make, keys);
    y->causal = one_in(make, 2);
    y->padded = !y->causal && one_in(make, 2);
    for (size_t i = 0; i < MOST_ELEMENTS; i++)
        y->key_counts[i] = below(make, keys.lengths[last - 1] + 1);
}

static void draw_layer(maker *make, step *y)
{
    shape x = y->shape;
    size_t last = x.rank - 1, width = x.lengths[last];
    y->heads = any_divisor(make, width);
    y->number = 0.25f;
    for (size_t i = 0; i < MOST_ELEMENTS; i++)
        y->ids[i] = y->kind == EMBEDDING ? (int32_t)below(make, x.lengths[0])
                                         : (int32_t)below(make, width + 1) - 1;
    if (y->kind == EMBEDDING) {
        make->has_failed |= x.rank != 2;
        y->shape = (shape){3, {2, any_length(make), width}};
    } else if (y->kind == ROTARY) {
        make->has_failed |= width / y->heads % 2 != 0;
        y->start = below(make, 50);
        y->number = 100;
    } else if (y->kind == ATTENTION) {
        draw_attention(make, y);
    } else if (y->kind == CROSS_ENTROPY) {
        y->shape = (shape){0};
        y->number *= (float)below(make, 2);
    } else {
        size_t outputs = y->shape.lengths[last] = y->kind == LINEAR ? any_length(make) : width;
        y->inputs[1] =
            partner(make, y->kind == LINEAR ? (shape){2, {outputs, width}} : (shape){1, {width}});
        if (y->kind != RMS_NORM && !one_in(make, 3))
            y->inputs[2] = partner(make, (shape){1, {outputs}});
    }
}

static size_t least_rank(operation kind)
{
    if (kind == MATMUL || kind == ROTARY || kind == ATTENTION)
        return 2;
    return kind >= TRANSPOSE || (kind >= SOFTMAX && kind <= MEAN_AXIS);
}

static bool stays_within(const step *x, double least, double most)
{
    for (size_t i = 0; i < element_count(x->shape); i++)
        if (!(fabs(x->values[i]) >= least && fabs(x->values[i]) <= most))
            return false;
    return true;
}

static bool try_step(maker *make)
{
    step *steps = make->code->steps;
    int x = (int)below(make, make->code->count);
    step y = {ADD + below(make, OPERATION_COUNT - ADD), {x, NO_INPUT, NO_INPUT}, steps[x].shape};
    make->has_failed = false;
    if (y.shape.rank < least_rank(y.kind))
        return false;
    y.axis = below(make, y.shape.rank);
    y.other_axis = below(make, y.shape.rank);
    if (y.kind <= DIVIDE)
        draw_arithmetic(make, &y);
    else if (y.kind == MATMUL)
        draw_matmul(make, &y);
    else if (y.kind == SUM_AXIS || y.kind == MEAN_AXIS)
        y.shape.lengths[y.axis] = 1;
    else if (y.kind == SUM_ALL || y.kind == MEAN_ALL)
        y.shape = (shape){0};
    else if (y.kind == RESHAPE)
        draw_reshape(make, &y);
    else if (y.kind >= EMBEDDING)
        draw_layer(make, &y);
    else if (y.kind >= TRANSPOSE)
        draw_rearrangement(make, &y);
    const step *added = &steps[add_step(make, y)];
    return !make->has_failed && stays_within(added, 0, 10) &&
           (y.kind != RELU || stays_within(&steps[x], 1e-3, INFINITY)) &&
           (y.kind != DIVIDE || stays_within(&steps[y.inputs[1]], 0.1, INFINITY));
}

void make_random_program(uint64_t seed, program *code)
{
    maker make = {code, seed};
    step first = {VARIABLE, {NO_INPUT, NO_INPUT, NO_INPUT}, {1 + below(&make, 3)}};
    for (size_t axis = 0; axis < first.shape.rank; axis++)
        first.shape.lengths[axis] = any_length(&make);
    code->count = 0;
    add_step(&make, first);
    for (size_t made = 0; made < OPERATIONS;) {
        size_t before = code->count;
        if (try_step(&make))
            made++;
        else
            code->count = before;
    }
    code->steps[code->count - 1].is_in_loss = true;
}
