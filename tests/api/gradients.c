/* The rules of the backward pass: what it adds up, what it keeps, and when it refuses. */
#include "api/support.h"

#include <math.h>

GRAPH_TEST(a_chain_of_100000_operations_is_differentiated)
{
    tn_tensor *x = tn_variable(g, 0, NULL, FLOATS(3)), *minus_one = tn_scalar(g, -1), *y = x;
    for (size_t i = 0; i < 100000; i++)
        y = i % 2 ? tn_subtract(g, x, y) : tn_multiply(g, y, minus_one); /* y + x, in two */
    assert_ok(tn_backward(g, y));
    assert_true(value_of(g, y) == 3 * 50001);
    assert_gradient(g, x, EXPECTED(50001));
}

/* A pass that followed each of the 2^60 paths would never end. */
GRAPH_TEST(x_plus_x_60_deep_is_differentiated_once_a_node)
{
    tn_tensor *x = tn_variable(g, SHAPE(2), FLOATS(1, -3)), *y = x;
    for (size_t i = 0; i < 60; i++)
        y = tn_add(g, y, y);
    assert_ok(tn_backward(g, tn_sum_all(g, y)));
    assert_values(g, y, EXPECTED(0x1p60f, -0x3p60f));
    assert_gradient(g, x, EXPECTED(0x1p60f, 0x1p60f));
}

/* The sum of x x^T is the sum of the squares of the columns' sums, here 4 and 6. */
GRAPH_TEST(a_tensor_that_is_both_input_and_weight_gets_both_contributions)
{
    tn_tensor *x = tn_variable(g, SHAPE(2, 2), FLOATS(1, 2, 3, 4));
    assert_ok(tn_backward(g, tn_sum_all(g, tn_nn_linear(g, x, x, NULL))));
    assert_gradient(g, x, EXPECTED(8, 12, 8, 12));
}

GRAPH_TEST(gradients_add_up_over_passes_and_steps_until_zeroed)
{
    tn_tensor *x = tn_variable(g, 0, NULL, FLOATS(3));
    tn_tensor *square = tn_multiply(g, x, x), *cube = tn_multiply(g, square, x);
    assert_gradient(g, x, EXPECTED(0));
    assert_ok(tn_backward(g, square));
    assert_gradient(g, x, EXPECTED(6));
    assert_ok(tn_backward(g, cube));
    assert_gradient(g, x, EXPECTED(6 + 27));
    tn_graph_clear(g);
    assert_ok(tn_backward(g, x));
    assert_gradient(g, x, EXPECTED(6 + 27 + 1));
    tn_graph_zero_gradients(g);
    assert_gradient(g, x, EXPECTED(0));
}

GRAPH_TEST(a_second_pass_through_the_layers_gives_the_same_gradient)
{
    tn_tensor *x = tn_random_variable(g, SHAPE(4, 4), 1), *w = tn_random_variable(g, SHAPE(4), 1);
    tn_tensor *y = tn_gelu(g, tn_nn_linear(g, tn_nn_layer_norm(g, x, w, w, 1e-5f), x, w));
    y = tn_nn_attention(g, tn_nn_rotary(g, y, 1, 0, 100), y, tn_nn_dropout(g, y, 0.5f), NULL);
    tn_tensor *loss = tn_nn_cross_entropy(g, y, (int32_t[]){0, 1, 2, 3}, 4, 0);
    float first[16];
    assert_ok(tn_backward(g, loss));
    assert_ok(tn_tensor_read_gradient(g, x, first, 16));
    assert_true(first[0] != 0);
    tn_graph_zero_gradients(g);
    assert_ok(tn_backward(g, loss));
    assert_gradient(g, x, first, 16);
}

GRAPH_TEST(no_gradient_passes_a_detached_tensor)
{
    tn_tensor *x = tn_variable(g, 0, NULL, FLOATS(3));
    assert_ok(tn_backward(g, tn_multiply(g, x, tn_detach(g, x))));
    assert_gradient(g, x, EXPECTED(3));
    assert_fails(tn_backward(g, tn_tanh(g, tn_detach(g, x))), TN_ERROR_ARGUMENT, "no variable");
}

/* Uses x in the way numbered, or returns NULL past the last. */
static tn_tensor *use(tn_graph *g, size_t way, tn_tensor *x, tn_tensor *other)
{
    tn_tensor *row = tn_reshape(g, tn_slice(g, x, 0, 1, 1), SHAPE(2));
    tn_tensor *uses[] = {
        /* These need the values of x. */
        tn_multiply(g, other, x),
        tn_divide(g, other, x),
        tn_multiply(g, other, row),
        tn_multiply(g, other, tn_detach(g, x)),
        tn_matmul(g, other, tn_transpose(g, x, 0, 1)),
        tn_gelu(g, x),
        tn_nn_linear(g, other, x, NULL),
        tn_nn_layer_norm(g, other, row, NULL, 1),
        tn_nn_rms_norm(g, x, tn_constant(g, SHAPE(2), FLOATS(1, 2)), 1),
        tn_nn_attention(g, other, other, x, NULL),
        /* These do not. */
        tn_subtract(g, other, x),
        tn_relu(g, x),
        tn_tanh(g, x),
        tn_sigmoid(g, x),
        tn_log_softmax(g, x, 0),
        tn_nn_rotary(g, x, 1, 0, 10),
        tn_nn_embedding(g, x, SHAPE(1), (int32_t[]){1}),
        tn_nn_cross_entropy(g, x, (int32_t[]){1, 0}, 2, 0),
    };
    return way < COUNT(uses) ? tn_add(g, tn_sum_all(g, uses[way]), tn_sum_all(g, other)) : NULL;
}

GRAPH_TEST(changing_a_value_is_an_error_if_backward_needs_it_and_harmless_if_not)
{
    const float old[] = {1, -2, 3, 4};
    tn_tensor *x = tn_variable(g, SHAPE(2, 2), old), *other = tn_variable(g, SHAPE(2, 2), old);
    size_t way = 0;
    for (tn_tensor *loss; (loss = use(g, way, x, other)); way++) {
        float right[4];
        assert_ok(tn_backward(g, loss));
        assert_ok(tn_tensor_read_gradient(g, x, right, 4));
        tn_graph_zero_gradients(g);
        assert_ok(tn_tensor_write(g, x, EXPECTED(-5, 6, -7, 8)));
        if (way < 10) {
            assert_fails(tn_backward(g, loss), TN_ERROR_ARGUMENT, "[2, 2] was changed after tn_");
            assert_gradient(g, other, EXPECTED(0, 0, 0, 0));
        } else {
            assert_ok(tn_backward(g, loss));
            assert_gradient(g, x, right, 4);
        }
        assert_ok(tn_tensor_write(g, x, old, 4));
        tn_graph_zero_gradients(g);
    }
    assert_int_equal(way, 18);
}

GRAPH_TEST(a_changed_constant_and_an_optimizer_step_count_as_changes)
{
    tn_tensor *x = tn_variable(g, 0, NULL, FLOATS(3)), *c = tn_scalar(g, 2);
    tn_tensor *scaled = tn_multiply(g, x, c), *square = tn_multiply(g, x, x);
    assert_ok(tn_tensor_write(g, c, EXPECTED(5)));
    assert_fails(tn_backward(g, scaled), TN_ERROR_ARGUMENT,
                 "a constant of shape [] was changed after tn_multiply used it");
    tn_optim *optim;
    assert_ok(tn_optim_create(g, &x, 1, NULL, &optim));
    assert_ok(tn_backward(g, square));
    assert_ok(tn_optim_step(optim, 0.1));
    assert_fails(tn_backward(g, square), TN_ERROR_ARGUMENT, "a variable of shape [] was changed");
    tn_optim_free(optim);
}

GRAPH_TEST(saturated_functions_have_exact_slopes)
{
    tn_tensor *x = tn_variable(g, SHAPE(4), FLOATS(-1e30f, -200, 40, 1e30f));
    assert_ok(tn_backward(g, tn_sum_all(g, tn_gelu(g, x))));
    assert_gradient(g, x, EXPECTED(0, 0, 1, 1));
    tn_graph_zero_gradients(g);
    tn_tensor *y = tn_add(g, tn_sigmoid(g, x), tn_tanh(g, x));
    assert_values(g, y, EXPECTED(-1, -1, 2, 2));
    assert_ok(tn_backward(g, tn_sum_all(g, y)));
    assert_gradient(g, x, EXPECTED(0, 0, 0, 0));
}

GRAPH_TEST(huge_and_masked_logits_give_a_finite_loss_and_no_targets_give_zero)
{
    tn_tensor *x = tn_variable(g, SHAPE(1, 3), FLOATS(1e30f, -INFINITY, 1e30f));
    assert_values(g, tn_softmax(g, x, 1), EXPECTED(0.5f, 0, 0.5f));
    tn_tensor *none = tn_nn_cross_entropy(g, x, (int32_t[]){-1}, 1, 0);
    assert_ok(tn_backward(g, none));
    assert_values(g, none, EXPECTED(0));
    assert_gradient(g, x, EXPECTED(0, 0, 0));
    tn_tensor *loss = tn_nn_cross_entropy(g, x, (int32_t[]){2}, 1, 0);
    assert_ok(tn_backward(g, loss));
    assert_values(g, loss, EXPECTED((float)M_LN2));
    assert_gradient(g, x, EXPECTED(0.5f, 0, -0.5f));
}

GRAPH_TEST(a_row_without_a_target_may_be_masked_or_hold_nan)
{
    tn_tensor *x = tn_variable(g, SHAPE(3, 2), FLOATS(-INFINITY, -INFINITY, 7, 7, NAN, 0));
    tn_tensor *loss = tn_nn_cross_entropy(g, x, (int32_t[]){-1, 0, -1}, 3, 0.5f);
    assert_ok(tn_backward(g, loss));
    assert_values(g, loss, EXPECTED((float)M_LN2));
    assert_gradient(g, x, EXPECTED(0, 0, -0.25f, 0.25f, 0, 0));
}

int test_gradients(void)
{
    const struct CMUnitTest tests[] = {
        GRAPH_CASE(a_chain_of_100000_operations_is_differentiated),
        GRAPH_CASE(x_plus_x_60_deep_is_differentiated_once_a_node),
        GRAPH_CASE(a_tensor_that_is_both_input_and_weight_gets_both_contributions),
        GRAPH_CASE(gradients_add_up_over_passes_and_steps_until_zeroed),
        GRAPH_CASE(a_second_pass_through_the_layers_gives_the_same_gradient),
        GRAPH_CASE(no_gradient_passes_a_detached_tensor),
        GRAPH_CASE(changing_a_value_is_an_error_if_backward_needs_it_and_harmless_if_not),
        GRAPH_CASE(a_changed_constant_and_an_optimizer_step_count_as_changes),
        GRAPH_CASE(saturated_functions_have_exact_slopes),
        GRAPH_CASE(huge_and_masked_logits_give_a_finite_loss_and_no_targets_give_zero),
        GRAPH_CASE(a_row_without_a_target_may_be_masked_or_hold_nan),
    };
    return cmocka_run_group_tests_name("gradients", tests, NULL, NULL);
}
