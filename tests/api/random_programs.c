/* Random programs of all the operations, against the interpreter and its finite differences. */
#include "api/program.h"
#include "api/support.h"

#include <math.h>
#include <stdlib.h>

static const double TOLERANCE = 2e-5, NUDGE = 1e-6;

static void narrow(float *to, const double *from, shape of)
{
    for (size_t i = 0; i < element_count(of); i++)
        to[i] = (float)from[i];
}

static tn_tensor *call_layer(tn_graph *g, const step *y, tn_tensor *const in[3])
{
    tn_nn_attention_options options = TN_NN_ATTENTION_OPTIONS_INIT;
    options.heads = y->heads;
    options.causal = y->causal;
    options.key_counts = y->padded ? y->key_counts : NULL;
    switch (y->kind) {
    case EMBEDDING:
        return tn_nn_embedding(g, in[0], y->shape.rank - 1, y->shape.lengths, y->ids);
    case LINEAR:
        return tn_nn_linear(g, in[0], in[1], in[2]);
    case LAYER_NORM:
        return tn_nn_layer_norm(g, in[0], in[1], in[2], y->number);
    case RMS_NORM:
        return tn_nn_rms_norm(g, in[0], in[1], y->number);
    case ROTARY:
        return tn_nn_rotary(g, in[0], y->heads, y->start, y->number);
    case ATTENTION:
        return tn_nn_attention(g, in[0], in[1], in[2], &options);
    default:
        assert_ok(tn_graph_status(g));
        return tn_nn_cross_entropy(g, in[0], y->ids,
                                   tn_tensor_count(in[0]) / tn_tensor_length(in[0], -1), y->number);
    }
}

static tn_tensor *call(tn_graph *g, const step *y, tn_tensor *const in[3], bool from_end)
{
    static tn_tensor *(*const binary[OPERATION_COUNT])(tn_graph *, tn_tensor *,
                                                       tn_tensor *) = {[ADD] = tn_add,
                                                                       [SUBTRACT] = tn_subtract,
                                                                       [MULTIPLY] = tn_multiply,
                                                                       [DIVIDE] = tn_divide,
                                                                       [MATMUL] = tn_matmul};
    static tn_tensor *(*const unary[OPERATION_COUNT])(tn_graph *, tn_tensor *) = {
        [RELU] = tn_relu, [GELU] = tn_gelu,       [SIGMOID] = tn_sigmoid,
        [TANH] = tn_tanh, [SUM_ALL] = tn_sum_all, [MEAN_ALL] = tn_mean_all};
    static tn_tensor *(*const on_axis[OPERATION_COUNT])(tn_graph *, tn_tensor *,
                                                        int) = {[SOFTMAX] = tn_softmax,
                                                                [LOG_SOFTMAX] = tn_log_softmax,
                                                                [SUM_AXIS] = tn_sum_axis,
                                                                [MEAN_AXIS] = tn_mean_axis};
    int axis = (int)y->axis - (from_end ? (int)y->shape.rank : 0);
    float values[MOST_ELEMENTS];
    narrow(values, y->values, y->shape);
    if (binary[y->kind])
        return binary[y->kind](g, in[0], in[1]);
    if (unary[y->kind])
        return unary[y->kind](g, in[0]);
    if (on_axis[y->kind])
        return on_axis[y->kind](g, in[0], axis);
    switch (y->kind) {
    case VARIABLE:
        return tn_variable(g, y->shape.rank, y->shape.lengths, values);
    case CONSTANT:
        return tn_constant(g, y->shape.rank, y->shape.lengths, values);
    case RESHAPE:
        return tn_reshape(g, in[0], y->shape.rank, y->shape.lengths);
    case TRANSPOSE:
        return tn_transpose(g, in[0], axis, (int)y->other_axis);
    case SLICE:
        return tn_slice(g, in[0], axis, y->start, y->shape.lengths[y->axis]);
    case CONCATENATE:
        return tn_concatenate(g, in, in[2] ? 3 : in[1] ? 2 : 1, axis);
    default:
        return call_layer(g, y, in);
    }
}

/* Against the largest magnitude, or 1, since some true gradients are zero. */
static void assert_close(const float *found, const double *expected, size_t count, const char *what,
                         size_t seed, size_t index)
{
    double scale = 1;
    for (size_t i = 0; i < count; i++)
        scale = fmax(scale, fabs(expected[i]));
    for (size_t i = 0; i < count; i++)
        if (!(fabs(found[i] - expected[i]) <= TOLERANCE * scale))
            fail_msg("seed %zu, step %zu: %s %zu is %.8g, not %.8g", seed, index, what, i, found[i],
                     expected[i]);
}

/* Runs and checks each step, and returns the loss. */
static tn_tensor *run(tn_graph *g, const program *code, size_t seed, tn_tensor **results)
{
    tn_tensor *loss = tn_variable(g, 0, NULL, NULL);
    for (size_t index = 0; index < code->count; index++) {
        const step *y = &code->steps[index];
        tn_tensor *in[3];
        for (size_t i = 0; i < 3; i++)
            in[i] = y->inputs[i] == NO_INPUT ? NULL : results[y->inputs[i]];
        tn_tensor *result = results[index] = call(g, y, in, seed % 2);

        float values[MOST_ELEMENTS];
        assert_ok(tn_tensor_read(g, result, values, element_count(y->shape)));
        assert_close(values, y->values, element_count(y->shape), "value", seed, index);
        assert_int_equal(tn_tensor_rank(result), y->shape.rank);
        for (size_t axis = 0; axis < y->shape.rank; axis++)
            assert_int_equal(tn_tensor_length(result, (int)axis), y->shape.lengths[axis]);

        narrow(values, y->weights, y->shape);
        tn_tensor *weights = tn_constant(g, y->shape.rank, y->shape.lengths, values);
        if (y->is_in_loss)
            loss = tn_add(g, loss, tn_sum_all(g, tn_multiply(g, result, weights)));
    }
    return loss;
}

/* The part of the loss from step `first` on, with one element of that step set to `value`. */
static double loss_with(program *code, size_t first, size_t element, double value)
{
    double loss = 0;
    code->steps[first].values[element] = value;
    for (size_t index = first; index < code->count; index++) {
        const step *y = &code->steps[index];
        interpret(code, index);
        for (size_t i = 0, count = element_count(y->shape); i < count && y->is_in_loss; i++)
            loss += y->weights[i] * y->values[i];
    }
    return loss;
}

static void check_gradient(tn_graph *g, program *code, size_t seed, size_t index, tn_tensor *x)
{
    size_t count = element_count(code->steps[index].shape);
    double slopes[MOST_ELEMENTS];
    for (size_t i = 0; i < count; i++) {
        double value = code->steps[index].values[i];
        double above = loss_with(code, index, i, value + NUDGE);
        slopes[i] = (above - loss_with(code, index, i, value - NUDGE)) / (2 * NUDGE);
        code->steps[index].values[i] = value;
    }
    float gradient[MOST_ELEMENTS];
    assert_ok(tn_tensor_read_gradient(g, x, gradient, count));
    assert_close(gradient, slopes, count, "gradient", seed, index);
    for (size_t later = index; later < code->count; later++)
        interpret(code, later);
}

GRAPH_TEST(random_programs_have_the_values_and_finite_differences_of_their_definitions)
{
    static program code;
    const char *asked = getenv("PROGRAMS");
    size_t programs = asked ? strtoul(asked, NULL, 10) : 2000, uses[OPERATION_COUNT] = {0};
    for (size_t seed = 0; seed < programs; seed++) {
        tn_tensor *results[MOST_STEPS] = {0};
        make_random_program(seed, &code);
        assert_ok(tn_backward(g, run(g, &code, seed, results)));
        for (size_t index = 0; index < code.count; index++) {
            uses[code.steps[index].kind]++;
            if (code.steps[index].kind == VARIABLE)
                check_gradient(g, &code, seed, index, results[index]);
        }
        tn_graph_clear(g);
    }
    for (size_t kind = 0; kind < OPERATION_COUNT; kind++)
        assert_true(uses[kind] >= 20);
}

int test_random_programs(void)
{
    const struct CMUnitTest tests[] = {
        GRAPH_CASE(random_programs_have_the_values_and_finite_differences_of_their_definitions),
    };
    return cmocka_run_group_tests_name("random programs", tests, NULL, NULL);
}
