/* Setting up a model of the library's beside its oracle. */
#include "model/fixture.h"

#include "base/random.h"

#include <math.h>

tn_parameter *find_parameter(const tn_model *model, const char *name)
{
    for (size_t i = 0; i < model->parameter_count; i++)
        if (strcmp(model->parameters[i].name, name) == 0)
            return &model->parameters[i];
    tap_require(tn_fail(TN_ERROR_DATA, "the model has no %s", name));
    abort();
}

static tn_config config_of(const model_shape *shape)
{
    tn_config config = tn_config_of(shape->architecture);
    config.vocabulary = shape->vocabulary;
    config.context = shape->context;
    config.layers = shape->layers;
    config.width = shape->width;
    config.ffn = shape->ffn;
    config.heads = shape->heads;
    config.kv_heads = shape->kv_heads;
    config.head_size = shape->head_size;
    config.tied = shape->tied;
    if (shape->sinusoidal)
        config.positions = TN_POSITIONS_SINUSOIDAL;
    return config;
}

fixture fixture_create(const model_shape *shape, tn_device *device, tn_use use)
{
    fixture f = {.oracle = oracle_create(shape),
                 .tolerance = device->precision == TN_PRECISION_BF16 ? 3e-2 : 1e-5};
    tn_config config = config_of(shape);
    tap_require(tn_model_create(&config, &f.model));
    tap_require(tn_model_place(f.model, device, use));
    if (f.model->parameter_count != f.oracle.parameter_count)
        tap_require(tn_fail(TN_ERROR_DATA, "%s has %zu tensors, not %zu", shape->name,
                            f.model->parameter_count, f.oracle.parameter_count));

    f.weights = tap_allocate(f.model->flat_size, sizeof *f.weights);
    for (size_t i = 0; i < f.oracle.parameter_count; i++) {
        const oracle_parameter *source = &f.oracle.parameters[i];
        tn_parameter *parameter = find_parameter(f.model, source->name);
        if (tn_parameter_size(parameter) != source->count)
            tap_require(tn_fail(TN_ERROR_DATA, "%s has the wrong size", source->name));
        float *values = f.weights + parameter->offset;
        for (size_t j = 0; j < source->count; j++)
            values[j] = source->values[j];
        tap_require(tn_model_set(f.model, parameter, (tn_matrix){values, TN_F32}));
    }
    return f;
}

void fixture_release(fixture *f)
{
    tn_model_free(f->model);
    free(f->weights);
    oracle_release(&f->oracle);
}

text make_text(const fixture *f, uint32_t number, size_t count, size_t target_count)
{
    size_t vocabulary = f->oracle.shape.vocabulary;
    text t = {.count = count, .target_count = target_count, .number = number};
    for (size_t i = 0; i < count; i++) {
        t.tokens[i] = tn_random(number, 2 * i) % vocabulary;
        t.targets[i] = tn_random(number, 2 * i + 1) % vocabulary;
        if (i + target_count < count)
            t.targets[i] = TN_NO_TARGET;
    }
    t.source_count = (7 * count + 3) % 11 + 1;
    for (size_t i = 0; i < CONTEXT; i++)
        t.source[i] = tn_random(~number, i) % vocabulary;
    return t;
}

tn_example example_of(const text *t)
{
    return (tn_example){t->tokens, t->targets,          t->count,
                        t->number, .source = t->source, .source_count = t->source_count};
}

tn_runner *make_runner(const fixture *f, tn_kv_cache *cache)
{
    tn_runner_options options = {ROW_LIMIT, SEQUENCE_LIMIT, cache, f->oracle.dropout,
                                 f->oracle.smoothing};
    tn_runner *runner = NULL;
    tap_require(tn_runner_create(f->model, &options, &runner));
    return runner;
}

void fill_batch(tn_runner *runner, const text *texts, size_t count)
{
    tn_batch_clear(runner->batch);
    for (size_t i = 0; i < count; i++) {
        tn_example example = example_of(&texts[i]);
        tap_require(tn_batch_add(runner->batch, &example));
    }
}

void expect_close(const char *what, const float *actual, const double *expected, size_t count,
                  double tolerance)
{
    double magnitude = 0;
    for (size_t i = 0; i < count; i++)
        magnitude = fmax(magnitude, fabs(expected[i]));
    for (size_t i = 0; i < count; i++) {
        if (!(fabs(actual[i] - expected[i]) <= tolerance * magnitude)) {
            tap_fail("%s: [%zu] is %.9g, not %.9g (allowed: %.2g of %.3g)", what, i, actual[i],
                     expected[i], tolerance, magnitude);
            return;
        }
    }
}
