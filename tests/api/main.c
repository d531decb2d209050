/* Runs the tests of the public interface. */
#include "api/support.h"

#include <math.h>

int open_graph(void **state)
{
    tn_graph_options options = TN_GRAPH_OPTIONS_INIT;
    options.threads = 1;
    tn_graph *graph;
    assert_ok(tn_graph_create(&options, &graph));
    *state = graph;
    return 0;
}

int close_graph(void **state)
{
    tn_graph_free(*state);
    return 0;
}

/* A linear congruential generator, stirred so that neighbouring seeds part at once. */
double next_random(uint64_t *state)
{
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    uint64_t bits = (*state ^ *state >> 29) * 0xbf58476d1ce4e5b9u;
    return (double)(bits >> 11) * 0x1p-52 - 1;
}

float value_of(tn_graph *g, tn_tensor *scalar)
{
    float value = NAN;
    assert_ok(tn_tensor_read(g, scalar, &value, 1));
    return value;
}

typedef tn_status reader(tn_graph *, const tn_tensor *, float *, size_t);

static void compare(reader *read, tn_graph *g, tn_tensor *x, const float *expected, size_t count)
{
    float found[64];
    assert_true(count <= COUNT(found));
    assert_ok(read(g, x, found, count));
    for (size_t i = 0; i < count; i++)
        if (!(fabsf(found[i] - expected[i]) <= 1e-6 * fabsf(expected[i])))
            fail_msg("element %zu is %.9g, not %.9g", i, found[i], expected[i]);
}

void assert_values(tn_graph *g, tn_tensor *x, const float *expected, size_t count)
{
    compare(tn_tensor_read, g, x, expected, count);
}

void assert_gradient(tn_graph *g, tn_tensor *x, const float *expected, size_t count)
{
    compare(tn_tensor_read_gradient, g, x, expected, count);
}

int main(void)
{
    int failures = test_random_programs();
    failures += test_constraints();
    failures += test_engine();
    failures += test_gradients();
    failures += test_lm();
    failures += test_records();
    failures += test_scorer();
    failures += test_operations();
    failures += test_refusals();
    failures += test_tokenizer();
    failures += test_trainer();
    failures += test_training();
    return failures > 0;
}
