/* A model of the library's beside its oracle, with the same weights, and the tests that use them.
 */
#ifndef MODEL_FIXTURE_H
#define MODEL_FIXTURE_H

#include "base/memory.h"
#include "model/oracle.h"
#include "model/runner.h"
#include "model/weights.h"
#include "reference/tap.h"

enum {
    CONTEXT = 32, /* of every shape that is run */
    SEQUENCE_LIMIT = 4,
    ROW_LIMIT = SEQUENCE_LIMIT * CONTEXT,
};

/* How the library's model holds the oracle's weights. */
typedef struct storage {
    const char *frozen; /* a pattern of names, or NULL */
    tn_dtype dtype;     /* of what is frozen, wherever the rows allow it */
    bool is_split;      /* every parameter comes in three row blocks, each of the next type */
    tn_rope_pairing rope_pairing;
} storage;

typedef struct fixture {
    oracle oracle;
    tn_model *model;
    void **blocks; /* [parameter_count * TN_ROW_BLOCKS] which frozen parameters read in place */
    bool recompute, saves_less;
    double tolerance;
} fixture;

fixture fixture_create(const model_shape *shape, tn_device *device, storage how);
void fixture_release(fixture *f);

tn_parameter *find_parameter(const tn_model *model, const char *name);

/* Random tokens, with random targets for the last `target_count` of them; and a source of another
 * length, which only an encoder reads. */
typedef struct text {
    uint32_t tokens[CONTEXT];
    int32_t targets[CONTEXT];
    size_t count, target_count;
    uint32_t number;
    uint32_t source[CONTEXT];
    size_t source_count;
} text;

text make_text(const fixture *f, uint32_t number, size_t count, size_t target_count);
tn_example example_of(const text *t);

/* A runner with the oracle's dropout and smoothing. */
tn_runner *make_runner(const fixture *f, tn_kv_cache *cache);
void fill_batch(tn_runner *runner, const text *texts, size_t count);

/* The error is relative to the largest magnitude expected. */
void expect_close(const char *what, const float *actual, const double *expected, size_t count,
                  double tolerance);

void gradients_match_finite_differences(fixture *f);
void recomputed_gradients_match_finite_differences(fixture *f);
void saving_less_keeps_the_gradients(fixture *f);
void accumulating_equals_batching(fixture *f);
void padding_changes_no_gradient(fixture *f);
void no_targets_give_no_gradient(fixture *f);
void changing_shapes_leave_no_trace(fixture *f);
void scores_match_the_oracle(fixture *f);
void cached_logits_match_one_pass(fixture *f);
void rows_see_only_their_own_past(fixture *f);

#endif
