/* A program's mistakes come back as errors that name them. */
#include "api/support.h"

#include <limits.h>
#include <math.h>

#define ZEROS(...) tn_constant(g, SHAPE(__VA_ARGS__), NULL)

#define assert_refused(call, words)                                                                \
    do {                                                                                           \
        assert_null(call);                                                                         \
        assert_fails(tn_graph_status(g), TN_ERROR_ARGUMENT, words);                                \
        tn_graph_clear(g);                                                                         \
    } while (0)

GRAPH_TEST(a_shape_mismatch_names_both_shapes)
{
    assert_refused(tn_add(g, ZEROS(2, 3), ZEROS(4, 5)), "tn_add: [2, 3] and [4, 5]");
    assert_refused(tn_divide(g, ZEROS(2, 3), ZEROS(2)), "tn_divide: [2, 3] and [2]");
    assert_refused(tn_matmul(g, ZEROS(2, 3), ZEROS(2, 4)), "[2, 3] by [2, 4]");
    assert_refused(tn_matmul(g, ZEROS(2, 2, 3), ZEROS(5, 3, 4)), "[2, 2, 3] by [5, 3, 4]");
    assert_refused(tn_matmul(g, ZEROS(3), tn_scalar(g, 1)), "[3] by []");
    assert_refused(tn_reshape(g, ZEROS(2, 3), SHAPE(7)), "[2, 3] and [7]");
    assert_refused(tn_concatenate(g, (tn_tensor *[]){ZEROS(2, 3), ZEROS(2, 4)}, 2, 0),
                   "[2, 3] and [2, 4]");
    assert_refused(tn_concatenate(g, (tn_tensor *[]){ZEROS(2, 3), ZEROS(2)}, 2, 1),
                   "[2, 3] and [2]");
    assert_refused(tn_nn_linear(g, ZEROS(2, 3), ZEROS(3, 4), NULL),
                   "[2, 3] does not fit a weight of [3, 4]");
    assert_refused(tn_nn_linear(g, ZEROS(3), ZEROS(4, 3), ZEROS(3)),
                   "[4, 3] takes a bias of [4], not [3]");
    assert_refused(tn_nn_rms_norm(g, ZEROS(2, 3), ZEROS(2), 0),
                   "[2, 3] does not fit a weight of [2]");
    assert_refused(tn_nn_attention(g, ZEROS(2, 4), ZEROS(3, 4), ZEROS(2, 4), NULL),
                   "[3, 4] and values of [2, 4]");
    assert_refused(tn_nn_attention(g, ZEROS(2, 2, 4), ZEROS(3, 2, 4), ZEROS(3, 2, 4), NULL),
                   "[2, 2, 4] and keys of [3, 2, 4]");
    assert_refused(tn_nn_attention(g, ZEROS(2, 4), ZEROS(2, 8), ZEROS(2, 8), NULL),
                   "cannot share keys of [2, 8]");
}

GRAPH_TEST(arguments_out_of_range_are_refused)
{
    assert_refused(ZEROS(2, 0), "[2, 0] has no elements");
    assert_refused(ZEROS(1, 1, 1, 1, 1, 1, 1, 1, 1), "9 axes is past the limit of 8");
    assert_refused(tn_variable(g, 1, NULL, NULL), "the shape is NULL");
    assert_refused(tn_random_variable(g, SHAPE(1), NAN), "the deviation");
    assert_refused(tn_softmax(g, ZEROS(2, 3), 2), "[2, 3] has no axis 2");
    assert_refused(tn_sum_axis(g, ZEROS(2, 3), -3), "no axis -3");
    assert_refused(tn_transpose(g, ZEROS(2, 3), 0, INT_MIN), "no axis");
    assert_refused(tn_slice(g, ZEROS(3), 0, 2, 2), "no slice of 2 from 2");
    assert_refused(tn_slice(g, ZEROS(3), 0, 2, SIZE_MAX), "no slice");
    assert_refused(tn_concatenate(g, NULL, 0, 0), "no parts");
    assert_refused(tn_nn_dropout(g, ZEROS(3), 1), "below 1, not 1");
    assert_refused(tn_nn_embedding(g, ZEROS(3, 2), SHAPE(2), (int32_t[]){0, 3}), "id 1 is 3");
    assert_refused(tn_nn_embedding(g, ZEROS(3, 2), SHAPE(1), (int32_t[]){-1}), "id 0 is -1");
    assert_refused(tn_nn_cross_entropy(g, ZEROS(3), (int32_t[]){3}, 1, 0), "target 0 is 3");
    assert_refused(tn_nn_cross_entropy(g, ZEROS(3), (int32_t[]){-2}, 1, 0), "target 0 is -2");
    assert_refused(tn_nn_cross_entropy(g, ZEROS(2, 3), (int32_t[]){0}, 1, 0), "2 targets, not 1");
    assert_refused(tn_nn_cross_entropy(g, tn_scalar(g, 1), (int32_t[]){0}, 1, 0), "not []");
    assert_refused(tn_nn_rotary(g, ZEROS(2, 6), 2, 0, 100), "in pairs");
    assert_refused(tn_nn_rotary(g, ZEROS(2, 6), 0, 0, 100), "into 0 heads");

    tn_tensor *wide = tn_variable(g, SHAPE(1, 257), NULL), *x = tn_variable(g, SHAPE(2, 4), NULL);
    assert_refused(tn_nn_attention(g, wide, wide, wide, NULL), "the limit of 256");
    tn_nn_attention_options options = TN_NN_ATTENTION_OPTIONS_INIT;
    options.key_counts = (size_t[]){3};
    assert_refused(tn_nn_attention(g, x, x, x, &options), "key_counts[0] is 3");
    options.causal = 1;
    assert_refused(tn_nn_attention(g, x, x, x, &options), "takes no key_counts");
}

GRAPH_TEST(the_first_failure_is_kept_until_the_graph_is_cleared)
{
    float value;
    tn_tensor *x = tn_variable(g, SHAPE(2), FLOATS(1, 2));
    tn_tensor *loss = tn_sum_all(g, tn_relu(g, tn_add(g, x, ZEROS(3))));
    assert_null(loss);
    assert_null(tn_sum_all(g, x));
    assert_fails(tn_graph_create(NULL, NULL), TN_ERROR_ARGUMENT, "NULL"); /* another message */
    assert_fails(tn_backward(g, loss), TN_ERROR_ARGUMENT, "tn_add: [2] and [3]");
    assert_fails(tn_tensor_read(g, loss, &value, 1), TN_ERROR_ARGUMENT, "tn_add: [2] and [3]");
    tn_graph_clear(g);
    assert_values(g, tn_sum_all(g, x), EXPECTED(3));
}

GRAPH_TEST(a_size_that_no_memory_holds_is_an_error)
{
    assert_null(ZEROS((size_t)1 << 40, (size_t)1 << 40));
    assert_fails(tn_graph_status(g), TN_ERROR_MEMORY, "[1099511627776, 1099511627776]");
    tn_graph_clear(g);
    assert_null(tn_variable(g, SHAPE((size_t)1 << 62), NULL));
    assert_fails(tn_graph_status(g), TN_ERROR_MEMORY, "tn_variable: out of memory");
    tn_graph_clear(g);
    assert_values(g, ZEROS(1), EXPECTED(0));
}

GRAPH_TEST(a_tensor_that_is_null_stale_or_of_another_graph_is_refused)
{
    void *other;
    open_graph(&other);
    assert_refused(tn_relu(g, tn_scalar(other, 1)), "another graph");
    close_graph(&other);
    assert_refused(tn_relu(g, NULL), "a tensor is NULL");
    assert_null(tn_relu(NULL, NULL));
    assert_fails(tn_backward(NULL, NULL), TN_ERROR_ARGUMENT, "the graph is NULL");

    tn_tensor *stale = ZEROS(2);
    tn_graph_clear(g);
    tn_tensor *fresh = ZEROS(2);
    assert_int_equal(tn_tensor_count(stale), 0);
    assert_refused(tn_add(g, fresh, stale), "from before tn_graph_clear");
}

GRAPH_TEST(reading_writing_and_backward_refuse_without_spoiling_the_graph)
{
    float values[3] = {0};
    tn_tensor *x = tn_variable(g, SHAPE(2), NULL), *y = tn_tanh(g, x);
    assert_fails(tn_tensor_read(g, x, values, 3), TN_ERROR_ARGUMENT, "[2] has 2 elements, not 3");
    assert_fails(tn_tensor_write(g, y, values, 2), TN_ERROR_ARGUMENT, "not the result of tn_tanh");
    assert_fails(tn_tensor_read_gradient(g, y, values, 2), TN_ERROR_ARGUMENT, "a variable");
    assert_fails(tn_backward(g, y), TN_ERROR_ARGUMENT, "one element, but is [2]");
    assert_ok(tn_backward(g, tn_sum_all(g, y)));
}

GRAPH_TEST(options_that_are_unset_too_new_or_senseless_are_refused)
{
    tn_graph *none;
    assert_fails(tn_graph_create(&(tn_graph_options){0}, &none), TN_ERROR_ARGUMENT, "_INIT");
    tn_graph_options later[2] = {{sizeof later}};
    assert_fails(tn_graph_create(later, &none), TN_ERROR_UNSUPPORTED, "a later libtensor");
    later[0] = (tn_graph_options){sizeof later[0], SIZE_MAX};
    assert_fails(tn_graph_create(later, &none), TN_ERROR_ARGUMENT, "threads must be from 0 to");
    assert_null(none);

    tn_optim *optim;
    tn_tensor *x = tn_variable(g, 0, NULL, NULL), *listed[] = {x, x, tn_scalar(g, 1)};
    assert_fails(tn_optim_create(g, listed, 2, NULL, &optim), TN_ERROR_ARGUMENT,
                 "variables[1]: the same as variables[0]");
    assert_fails(tn_optim_create(g, listed + 1, 2, NULL, &optim), TN_ERROR_ARGUMENT,
                 "variables[1]: expected a variable");
    tn_optim_options options = TN_OPTIM_OPTIONS_INIT;
    options.beta2 = 1;
    assert_fails(tn_optim_create(g, &x, 1, &options, &optim), TN_ERROR_ARGUMENT, "beta2");
    options.kind = 3;
    assert_fails(tn_optim_create(g, &x, 1, &options, &optim), TN_ERROR_ARGUMENT, "kind 3");
}

GRAPH_TEST(the_message_outlasts_cleaning_up)
{
    void *other;
    tn_optim *optim;
    open_graph(&other);
    tn_tensor *x = tn_variable(other, 0, NULL, NULL);
    assert_ok(tn_optim_create(other, &x, 1, NULL, &optim));
    assert_null(tn_add(other, x, NULL));
    tn_status status = tn_backward(g, x);
    tn_optim_free(optim);
    close_graph(&other);
    assert_fails(status, TN_ERROR_ARGUMENT, "tn_backward: a tensor belongs to another graph");
}

int test_refusals(void)
{
    const struct CMUnitTest tests[] = {
        GRAPH_CASE(a_shape_mismatch_names_both_shapes),
        GRAPH_CASE(arguments_out_of_range_are_refused),
        GRAPH_CASE(the_first_failure_is_kept_until_the_graph_is_cleared),
        GRAPH_CASE(a_size_that_no_memory_holds_is_an_error),
        GRAPH_CASE(a_tensor_that_is_null_stale_or_of_another_graph_is_refused),
        GRAPH_CASE(reading_writing_and_backward_refuse_without_spoiling_the_graph),
        GRAPH_CASE(options_that_are_unset_too_new_or_senseless_are_refused),
        GRAPH_CASE(the_message_outlasts_cleaning_up),
    };
    return cmocka_run_group_tests_name("refusals", tests, NULL, NULL);
}
