/* What the tests of the public interface share. */
#ifndef API_SUPPORT_H
#define API_SUPPORT_H

#include "unit/unit.h"

#include <tensor/lm.h>
#include <tensor/nn.h>
#include <tensor/optim.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define FLOATS(...) ((const float[]){__VA_ARGS__})
/* Two arguments: a rank and its lengths, or some values and their count. */
#define SHAPE(...) COUNT(((size_t[]){__VA_ARGS__})), ((size_t[]){__VA_ARGS__})
#define EXPECTED(...) FLOATS(__VA_ARGS__), COUNT(FLOATS(__VA_ARGS__))

/* Declares a test that is given a new graph, `g`. GRAPH_CASE lists it. */
#define GRAPH_TEST(name)                                                                           \
    static void name##_on(tn_graph *g);                                                            \
    static void name(void **state)                                                                 \
    {                                                                                              \
        name##_on(*state);                                                                         \
    }                                                                                              \
    static void name##_on(tn_graph *g)
#define GRAPH_CASE(name) cmocka_unit_test_setup_teardown(name, open_graph, close_graph)
int open_graph(void **state);
int close_graph(void **state);

/* Uniform in [-1, 1). */
double next_random(uint64_t *state);

float value_of(tn_graph *g, tn_tensor *scalar);

/* To a relative 1e-6, so zeros are exact. */
void assert_values(tn_graph *g, tn_tensor *x, const float *expected, size_t count);
void assert_gradient(tn_graph *g, tn_tensor *x, const float *expected, size_t count);

/* From the root of the repository, where the tests are run. */
#define STORED "tests/stored/1/"

/* In fp32 on one thread. A name that is no absolute path is one in STORED. */
tn_lm *open_stored_model(const char *name);

/* Returns `path`, which it fills in. The caller removes the file. */
const char *make_temporary_file(char path[4096], const char *text);

int test_constraints(void);
int test_engine(void);
int test_lm(void);
int test_records(void);
int test_scorer(void);
int test_random_programs(void);
int test_gradients(void);
int test_operations(void);
int test_refusals(void);
int test_tokenizer(void);
int test_trainer(void);
int test_training(void);

#endif
