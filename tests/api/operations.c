/* What random programs cannot show: views, large shapes, accuracy and dropout. */
#include "api/support.h"

#include <math.h>

GRAPH_TEST(views_share_the_memory_of_their_tensor)
{
    tn_tensor *x = tn_variable(g, SHAPE(2, 3), NULL);
    tn_tensor *turned = tn_transpose(g, x, 0, 1), *column = tn_slice(g, x, 1, 2, 1);
    tn_tensor *flat = tn_reshape(g, x, SHAPE(6)), *copied = tn_reshape(g, turned, SHAPE(6));
    assert_ok(tn_tensor_write(g, x, EXPECTED(1, 2, 3, 4, 5, 6)));
    assert_values(g, turned, EXPECTED(1, 4, 2, 5, 3, 6));
    assert_values(g, column, EXPECTED(3, 6));
    assert_values(g, flat, EXPECTED(1, 2, 3, 4, 5, 6));
    assert_values(g, copied, EXPECTED(0, 0, 0, 0, 0, 0));
}

GRAPH_TEST(many_parts_are_concatenated)
{
    tn_tensor *x = tn_variable(g, SHAPE(2, 1), FLOATS(1, 2)), *parts[1000];
    for (size_t i = 0; i < COUNT(parts); i++)
        parts[i] = x;
    tn_tensor *sums = tn_sum_axis(g, tn_concatenate(g, parts, COUNT(parts), 1), 1);
    assert_values(g, sums, EXPECTED(1000, 2000));
    assert_ok(tn_backward(g, tn_sum_all(g, sums)));
    assert_gradient(g, x, EXPECTED(1000, 1000));
}

/* Added up in floats, a million tenths come out 1% too large. */
GRAPH_TEST(long_sums_keep_their_precision_in_both_directions)
{
    tn_tensor *x = tn_variable(g, 0, NULL, FLOATS(0.1f));
    tn_tensor *mean = tn_mean_all(g, tn_add(g, tn_constant(g, SHAPE(1000, 1000), NULL), x));
    assert_values(g, mean, EXPECTED(0.1f));
    assert_ok(tn_backward(g, mean));
    assert_gradient(g, x, EXPECTED(1));
}

static tn_tensor *random_stack(tn_graph *g, size_t count, size_t rows, size_t columns, int turned,
                               tn_tensor **variable)
{
    *variable =
        tn_random_variable(g, SHAPE(count, turned ? columns : rows, turned ? rows : columns), 1);
    return turned ? tn_transpose(g, *variable, 1, 2) : *variable;
}

/* The two ways differ by rounding alone, so their difference has no value and no gradient. */
static void compare_products(tn_graph *g, size_t count, size_t m, size_t k, size_t n, int turns)
{
    tn_tensor *variables[2];
    tn_tensor *a = random_stack(g, count, m, k, turns & 1, &variables[0]);
    tn_tensor *b = random_stack(g, count, k, n, turns & 2, &variables[1]);
    tn_tensor *terms = tn_multiply(g, tn_reshape(g, a, SHAPE(count, m, k, 1)),
                                   tn_reshape(g, b, SHAPE(count, 1, k, n)));
    tn_tensor *slow = tn_reshape(g, tn_sum_axis(g, terms, 2), SHAPE(count, m, n));
    tn_tensor *error = tn_subtract(g, tn_matmul(g, a, b), slow);
    assert_true(value_of(g, tn_mean_all(g, tn_multiply(g, error, error))) < 1e-9);
    tn_tensor *weights = tn_random_variable(g, SHAPE(count, m, n), 1);
    assert_ok(tn_backward(g, tn_sum_all(g, tn_multiply(g, error, weights))));
    for (size_t i = 0; i < 2; i++) {
        static float gradient[1 << 15];
        assert_ok(
            tn_tensor_read_gradient(g, variables[i], gradient, tn_tensor_count(variables[i])));
        for (size_t j = 0; j < tn_tensor_count(variables[i]); j++)
            assert_true(fabsf(gradient[j]) < 1e-4);
    }
    tn_graph_clear(g);
}

GRAPH_TEST(large_products_equal_sums_of_products_however_their_factors_lie)
{
    for (int turns = 0; turns < 4; turns++) {
        compare_products(g, 1, 101, 270, 35, turns);
        compare_products(g, 2, 3, 33, 140, turns);
        compare_products(g, 17, 13, 19, 37, turns);
    }
}

/* Relative to the true value, but for GELU, whose lower tail is only absolutely small. */
GRAPH_TEST(activations_are_accurate_from_tiny_to_large_and_keep_nan)
{
    enum {
        SIZE = 40001 /* several tasks, and a ragged end */
    };
    static float x[SIZE], tanhs[SIZE], sigmoids[SIZE], gelus[SIZE];
    for (size_t i = 0; i < SIZE; i++)
        x[i] = (i % 2 ? -1e-6f : 1e-6f) * powf(2e7f, (float)i / SIZE);
    tn_tensor *all = tn_constant(g, SHAPE(SIZE), x), *nan = tn_scalar(g, NAN);
    assert_ok(tn_tensor_read(g, tn_tanh(g, all), tanhs, SIZE));
    assert_ok(tn_tensor_read(g, tn_sigmoid(g, all), sigmoids, SIZE));
    assert_ok(tn_tensor_read(g, tn_gelu(g, all), gelus, SIZE));
    for (size_t i = 0; i < SIZE; i++) {
        double exact = x[i];
        assert_true(fabs(tanhs[i] / tanh(exact) - 1) < 1e-6);
        assert_true(fabs(sigmoids[i] * (1 + exp(-exact)) - 1) < 2e-6);
        assert_true(fabs(gelus[i] / exact - erfc(-exact / M_SQRT2) / 2) < 1e-6);
    }
    tn_tensor *results[] = {tn_relu(g, nan), tn_gelu(g, nan), tn_sigmoid(g, nan), tn_tanh(g, nan)};
    for (size_t i = 0; i < COUNT(results); i++)
        assert_true(isnan(value_of(g, results[i])));
}

GRAPH_TEST(dropout_keeps_its_share_and_its_mask_serves_backward)
{
    enum {
        SIZE = 1 << 15
    };
    static float first[SIZE], second[SIZE], gradient[SIZE];
    tn_tensor *x = tn_variable(g, SHAPE(SIZE), NULL), *ones = tn_add(g, x, tn_scalar(g, 1));
    tn_graph_seed(g, 7);
    tn_tensor *y = tn_nn_dropout(g, ones, 0.75f);
    assert_ok(tn_backward(g, tn_sum_all(g, y)));
    assert_ok(tn_tensor_read(g, y, first, SIZE));
    assert_ok(tn_tensor_read_gradient(g, x, gradient, SIZE));
    assert_memory_equal(first, gradient, sizeof first);
    for (size_t i = 0; i < SIZE; i++)
        assert_true(first[i] == 0 || first[i] == 4);
    assert_true(fabsf(value_of(g, tn_mean_all(g, y)) - 1) < 0.04); /* four deviations */
    assert_memory_not_equal(first, first + SIZE / 2, sizeof first / 2);

    assert_ok(tn_tensor_read(g, tn_nn_dropout(g, ones, 0.75f), second, SIZE));
    assert_memory_not_equal(first, second, sizeof first);
    tn_graph_seed(g, 7);
    assert_true(value_of(g, tn_mean_all(g, tn_nn_dropout(g, ones, 0))) == 1);
    assert_ok(tn_tensor_read(g, tn_nn_dropout(g, ones, 0.75f), second, SIZE));
    assert_memory_equal(first, second, sizeof first);
}

/* With one key, each sequence's result is its value times 0 or 2, and so is the value's slope. */
GRAPH_TEST(attention_drops_the_same_probabilities_in_both_directions)
{
    tn_nn_attention_options options = TN_NN_ATTENTION_OPTIONS_INIT;
    options.dropout = 0.5f;
    tn_tensor *v = tn_variable(g, SHAPE(64, 1, 1), NULL), *ones = tn_add(g, v, tn_scalar(g, 1));
    tn_tensor *fixed = tn_detach(g, ones), *y = tn_nn_attention(g, fixed, fixed, ones, &options);
    float values[64];
    assert_ok(tn_tensor_read(g, y, values, 64));
    assert_ok(tn_backward(g, tn_sum_all(g, y)));
    assert_gradient(g, v, values, 64);
    assert_in_range(value_of(g, tn_sum_all(g, y)), 32, 96);
    assert_true(values[0] == 0 || values[0] == 2);
}

GRAPH_TEST(random_variables_have_their_deviation_and_are_unrelated)
{
    tn_tensor *a = tn_random_variable(g, SHAPE(10000), 3),
              *b = tn_random_variable(g, SHAPE(10000), 3);
    assert_true(fabsf(value_of(g, tn_mean_all(g, a))) < 0.12);
    assert_true(fabsf(value_of(g, tn_mean_all(g, tn_multiply(g, a, a))) - 9) < 0.5);
    assert_true(fabsf(value_of(g, tn_mean_all(g, tn_multiply(g, a, b)))) < 0.36);
}

int test_operations(void)
{
    const struct CMUnitTest tests[] = {
        GRAPH_CASE(views_share_the_memory_of_their_tensor),
        GRAPH_CASE(many_parts_are_concatenated),
        GRAPH_CASE(long_sums_keep_their_precision_in_both_directions),
        GRAPH_CASE(large_products_equal_sums_of_products_however_their_factors_lie),
        GRAPH_CASE(activations_are_accurate_from_tiny_to_large_and_keep_nan),
        GRAPH_CASE(dropout_keeps_its_share_and_its_mask_serves_backward),
        GRAPH_CASE(attention_drops_the_same_probabilities_in_both_directions),
        GRAPH_CASE(random_variables_have_their_deviation_and_are_unrelated),
    };
    return cmocka_run_group_tests_name("operations", tests, NULL, NULL);
}
