/* Optimizers, and whole networks over many steps. */
#include "api/support.h"

#include <malloc.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>

/* One weight under the published algorithms. */
typedef struct weight {
    double value, first, second, steps;
} weight;

static void move(weight *w, double gradient, const tn_optim_options *options, double rate)
{
    if (options->kind == TN_OPTIM_ADAMW)
        w->value -= rate * options->weight_decay * w->value;
    else
        gradient += options->weight_decay * w->value;
    if (options->kind == TN_OPTIM_SGD) {
        w->first = options->momentum * w->first + gradient;
        w->value -= rate * w->first;
        return;
    }
    w->steps++;
    w->first = options->beta1 * w->first + (1 - options->beta1) * gradient;
    w->second = options->beta2 * w->second + (1 - options->beta2) * gradient * gradient;
    w->value -= rate * w->first / (1 - pow(options->beta1, w->steps)) /
                (sqrt(w->second / (1 - pow(options->beta2, w->steps))) + options->epsilon);
}

/* The loss is a^2 + b^2, but b takes part only in every other step. */
static void follow(tn_graph *g, const tn_optim_options *options)
{
    weight a = {3}, b = {-4};
    tn_tensor *x[] = {tn_variable(g, 0, NULL, FLOATS(3)), tn_variable(g, 0, NULL, FLOATS(-4))};
    tn_optim *optim;
    assert_ok(tn_optim_create(g, x, 2, options, &optim));
    for (int step = 0; step < 6; step++) {
        for (int i = 0; i <= step % 2; i++)
            assert_ok(tn_backward(g, tn_multiply(g, x[i], x[i])));
        assert_ok(tn_optim_step(optim, 0.02));
        double norm = 2 * hypot(a.value, step % 2 ? b.value : 0);
        double share = options->clip > 0 ? fmin(1, options->clip / norm) : 1;
        move(&a, share * 2 * a.value, options, 0.02);
        if (step % 2)
            move(&b, share * 2 * b.value, options, 0.02);
    }
    assert_values(g, x[0], EXPECTED((float)a.value));
    assert_values(g, x[1], EXPECTED((float)b.value));
    tn_optim_free(optim);
}

GRAPH_TEST(optimizers_follow_their_formulas_and_pass_over_what_has_no_gradient)
{
    for (int kind = TN_OPTIM_ADAMW; kind <= TN_OPTIM_SGD; kind++) {
        tn_optim_options options = TN_OPTIM_OPTIONS_INIT;
        options.kind = kind;
        follow(g, &options);
        follow(g,
               &(tn_optim_options){sizeof options, kind, .beta1 = 0.5, .beta2 = 0.8, .epsilon = 0.1,
                                   .momentum = 0.7, .weight_decay = 0.3, .clip = 7});
    }
}

GRAPH_TEST(a_step_with_no_gradient_or_an_infinite_one_changes_nothing)
{
    tn_tensor *x[] = {tn_variable(g, 0, NULL, FLOATS(3)), tn_variable(g, 0, NULL, FLOATS(4))};
    tn_optim *optim;
    assert_ok(tn_optim_create(g, x, 2, NULL, &optim));
    assert_fails(tn_optim_step(optim, 1), TN_ERROR_ARGUMENT, "call tn_backward first");
    assert_ok(tn_backward(g, tn_add(g, x[0], tn_divide(g, x[1], tn_scalar(g, 0)))));
    assert_fails(tn_optim_step(optim, NAN), TN_ERROR_ARGUMENT, "the rate");
    assert_fails(tn_optim_step(optim, 1), TN_ERROR_DATA,
                 "variables[1], of shape [], is not finite");
    assert_values(g, x[0], EXPECTED(3));
    assert_ok(tn_backward(g, x[1]));
    assert_ok(tn_optim_step(optim, 1)); /* Adam's first step is as long as the rate */
    assert_values(g, x[0], EXPECTED(3));
    assert_values(g, x[1], EXPECTED(3));
    tn_optim_free(optim);
}

enum {
    TOKENS = 8,
    WIDTH = 32,
    SEQUENCES = 16,
    LENGTH = 12,
    STEPS = 30,
};

/* Learns that each token is followed by the next. It asserts nothing, so a thread may run it. */
typedef struct network {
    uint64_t seed;
    size_t threads;
    tn_graph *graph;
    tn_optim *optim;
    tn_tensor *weights[3];
    float loss, table[TOKENS * WIDTH];
    tn_status status;
} network;

static void open_network(network *net)
{
    tn_graph_create(&(tn_graph_options){sizeof(tn_graph_options), net->threads}, &net->graph);
    tn_graph_seed(net->graph, net->seed);
    net->weights[0] = tn_random_variable(net->graph, SHAPE(TOKENS, WIDTH), 0.3f);
    net->weights[1] = tn_random_variable(net->graph, SHAPE(WIDTH, WIDTH), 0.2f);
    net->weights[2] = tn_random_variable(net->graph, SHAPE(WIDTH), 1);
    net->status = tn_optim_create(net->graph, net->weights, 3, NULL, &net->optim);
}

static void train_once(network *net, size_t length)
{
    tn_graph *g = net->graph;
    int32_t ids[SEQUENCES * LENGTH + 1];
    for (size_t i = 0; i < COUNT(ids); i++)
        ids[i] = (int32_t)(i % TOKENS);
    tn_graph_clear(g);
    tn_tensor *x = tn_nn_embedding(g, net->weights[0], SHAPE(SEQUENCES, length), ids);
    tn_tensor *h = tn_matmul(g, tn_nn_rms_norm(g, x, net->weights[2], 1e-5f), net->weights[1]);
    x = tn_add(g, x, tn_nn_dropout(g, tn_nn_attention(g, h, h, h, NULL), 0.1f));
    tn_tensor *logits = tn_nn_linear(g, x, net->weights[0], NULL);
    tn_tensor *loss = tn_nn_cross_entropy(g, logits, ids + 1, SEQUENCES * length, 0);
    if (net->status == TN_OK)
        net->status = tn_backward(g, loss) || tn_optim_step(net->optim, 0.02) ||
                      tn_tensor_read(g, loss, &net->loss, 1);
}

static void close_network(network *net)
{
    if (net->status == TN_OK)
        net->status = tn_tensor_read(net->graph, net->weights[0], net->table, COUNT(net->table));
    tn_graph_free(net->graph);
    tn_optim_free(net->optim);
}

static void *train(void *net)
{
    open_network(net);
    for (size_t step = 0; step < STEPS; step++)
        train_once(net, LENGTH);
    close_network(net);
    return NULL;
}

static void assert_same(const network *found, const network *expected)
{
    assert_int_equal(found->status, TN_OK);
    assert_true(found->loss < 0.1); /* from log 8 */
    assert_memory_equal(found->table, expected->table, sizeof found->table);
}

TEST(two_networks_learn_the_same_bits_alone_in_turns_and_at_once_with_any_threads)
{
    network alone[] = {{1, 1}, {2, 1}}, in_turns[] = {{1, 1}, {2, 3}}, at_once[] = {{1, 2}, {2, 1}};
    train(&alone[0]);
    train(&alone[1]);
    assert_memory_not_equal(alone[0].table, alone[1].table, sizeof alone[0].table);

    open_network(&in_turns[0]);
    open_network(&in_turns[1]);
    for (size_t turn = 0; turn < 2 * STEPS; turn++)
        train_once(&in_turns[turn % 2], LENGTH);
    close_network(&in_turns[0]);
    close_network(&in_turns[1]);

    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, train, &at_once[1]), 0);
    train(&at_once[0]);
    assert_int_equal(pthread_join(thread, NULL), 0);

    for (size_t i = 0; i < 2; i++) {
        assert_same(&in_turns[i], &alone[i]);
        assert_same(&at_once[i], &alone[i]);
    }
}

static size_t allocated_bytes(void)
{
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

static void need_allocated_bytes(void)
{
    if (allocated_bytes() > 0)
        return;
    printf("# this build's allocator does not report what is in use\n");
    skip();
}

TEST(memory_does_not_grow_over_many_steps)
{
    need_allocated_bytes();
    network net = {1, 1};
    open_network(&net);
    size_t settled = 0;
    for (size_t step = 0; step < 500; step++) {
        settled = step == 2 * LENGTH ? allocated_bytes() : settled;
        train_once(&net, 1 + step % LENGTH);
    }
    assert_int_equal(allocated_bytes(), settled);
    close_network(&net);
    assert_int_equal(net.status, TN_OK);
}

/* No step's tensor fits where an earlier one lay. Kept apart, those places would be 160 MB. */
GRAPH_TEST(tensors_that_grow_each_step_leave_no_memory_behind)
{
    need_allocated_bytes();
    size_t before = allocated_bytes();
    for (size_t step = 0; step < 40; step++) {
        assert_non_null(tn_constant(g, SHAPE(1000 + step, 1000), NULL));
        tn_graph_clear(g);
    }
    assert_true(allocated_bytes() - before < 16 << 20);
}

int test_training(void)
{
    const struct CMUnitTest tests[] = {
        GRAPH_CASE(optimizers_follow_their_formulas_and_pass_over_what_has_no_gradient),
        GRAPH_CASE(a_step_with_no_gradient_or_an_infinite_one_changes_nothing),
        cmocka_unit_test(
            two_networks_learn_the_same_bits_alone_in_turns_and_at_once_with_any_threads),
        cmocka_unit_test(memory_does_not_grow_over_many_steps),
        GRAPH_CASE(tensors_that_grow_each_step_leave_no_memory_behind),
    };
    return cmocka_run_group_tests_name("training", tests, NULL, NULL);
}
