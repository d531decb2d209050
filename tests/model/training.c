/* Tests of whole models' gradients. */
#include "model/fixture.h"

#include "base/random.h"

#include <math.h>

enum {
    DIRECTIONS = 3
};

static void run_micro_batch(const fixture *f, tn_runner *runner, const text *texts, size_t count,
                            size_t targets_in_step, bool is_first)
{
    fill_batch(runner, texts, count);
    tn_micro_batch micro_batch = {f->oracle.dropout_key, 1.0f / targets_in_step, is_first};
    tap_require(tn_run_gradients(runner, micro_batch));
}

/* The flat gradient, followed by the sum of the losses. To be freed. */
static float *fetch_results(const fixture *f, tn_runner *runner)
{
    const tn_model *model = f->model;
    float *results = tap_allocate(model->flat_size + 1, sizeof *results);
    tap_require(model->device->backend->download(model->device, results, model->gradients,
                                                 model->flat_size * sizeof *results));
    double loss = NAN;
    tap_require(tn_runner_loss(runner, &loss));
    results[model->flat_size] = loss;
    return results;
}

static double oracle_loss(const oracle *model, const text *texts, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        tn_example example = example_of(&texts[i]);
        sum += oracle_run(model, &example, NULL, NULL);
    }
    return sum;
}

static double sign(uint64_t direction, size_t i)
{
    return tn_random(direction, i) & 1 ? 1 : -1;
}

static void move(oracle_parameter *parameter, uint64_t direction, double step)
{
    for (size_t i = 0; i < parameter->count; i++)
        parameter->values[i] += step * sign(direction, i);
}

static double central_difference(oracle *model, oracle_parameter *parameter, uint64_t direction,
                                 const text *texts, size_t count)
{
    const double step = 0x1p-22; /* a power of two, so that the weights come back exactly */
    move(parameter, direction, step);
    double above = oracle_loss(model, texts, count);
    move(parameter, direction, -2 * step);
    double below = oracle_loss(model, texts, count);
    move(parameter, direction, step);
    return (above - below) / (2 * step);
}

/* Along a direction d of random signs, (e . d)^2 has the mean |e|^2. So a few slopes measure the
 * length of a gradient's error e, and no element of it is left out. */
static void check_tensor(fixture *f, oracle_parameter *parameter, const float *gradient,
                         const text *texts, size_t count, size_t targets)
{
    double squared_error = 0, squared_length = 0;
    for (uint64_t direction = 0; direction < DIRECTIONS; direction++) {
        double error = central_difference(&f->oracle, parameter, direction, texts, count) / targets;
        for (size_t i = 0; i < parameter->count; i++) {
            error -= gradient[i] * sign(direction, i);
            squared_length += (double)gradient[i] * gradient[i];
        }
        squared_error += error * error;
    }
    double relative = sqrt(squared_error / squared_length);
    if (!(relative <= 2 * f->tolerance))
        tap_fail("%s: the gradient's error is %.2g of its length", parameter->name, relative);
}

/* The steps before the last, on other texts of the same lengths, leave stale numbers everywhere and
 * let a backend that replays steps do so. */
void gradients_match_finite_differences(fixture *f)
{
    f->oracle.dropout = 0.2f;
    f->oracle.smoothing = f->oracle.shape.tied ? 0.1f : 0;
    TN_OWNED(tn_runner) *runner = make_runner(f, NULL);
    text texts[3];
    size_t targets = 2 + 1 + 17;
    for (uint32_t step = 0; step < 3; step++) {
        texts[0] = make_text(f, 10 * step + 7, 5, 2);
        texts[1] = make_text(f, 10 * step + 1, 1, 1);
        texts[2] = make_text(f, 10 * step + 4, 17, 17);
        f->oracle.dropout_key = tn_random(step, 0);
        run_micro_batch(f, runner, texts, TN_COUNT(texts), targets, true);
    }
    TN_FREED float *results = fetch_results(f, runner);

    double loss = oracle_loss(&f->oracle, texts, TN_COUNT(texts));
    expect_close("loss", results + f->model->flat_size, &loss, 1, f->tolerance / 10);
    for (size_t i = 0; i < f->oracle.parameter_count; i++) {
        oracle_parameter *parameter = &f->oracle.parameters[i];
        const tn_parameter *ours = find_parameter(f->model, parameter->name);
        if (!ours->trains)
            continue;
        float *gradient = results + ours->offset;
        check_tensor(f, parameter, gradient, texts, TN_COUNT(texts), targets);
        memset(gradient, 0, parameter->count * sizeof *gradient);
    }
    /* What is left is the padding between tensors, which the gradient's norm takes in. */
    TN_FREED double *zeros = tap_allocate(f->model->flat_size, sizeof *zeros);
    expect_close("padding", results, zeros, f->model->flat_size, 0);
}

void recomputed_gradients_match_finite_differences(fixture *f)
{
    f->recompute = true;
    gradients_match_finite_differences(f);
}

static size_t training_bytes(const fixture *f, bool saves_less)
{
    size_t bytes = 0;
    tn_runner_options options = {4096, SEQUENCE_LIMIT, .saves_less = saves_less};
    tn_config config = f->model->config;
    config.layers = 40;
    TN_OWNED(tn_model) *deep = NULL;
    tap_require(tn_model_create(&config, &deep));
    tap_require(tn_runner_training_bytes(deep, f->model->device, &options, &bytes));
    return bytes;
}

/* A norm's output and the hidden layer are dropped, and in bf16 the rest is halved. */
void saving_less_keeps_the_gradients(fixture *f)
{
    const tn_device *device = f->model->device;
    double share = (double)training_bytes(f, true) / (double)training_bytes(f, false);
    bool narrows = device->precision == TN_PRECISION_BF16 && device->activation_type == TN_F32;
    if (share > (narrows ? 0.6 : 0.95))
        tap_fail("it takes %.2f of the memory", share);
    f->saves_less = true;
    gradients_match_finite_differences(f);
}

static void expect_same_results(const fixture *f, const float *actual, const float *expected,
                                double tolerance)
{
    const tn_model *model = f->model;
    TN_FREED double *wide = tap_allocate(model->flat_size + 1, sizeof *wide);
    for (size_t i = 0; i <= model->flat_size; i++)
        wide[i] = expected[i];
    expect_close("loss", actual + model->flat_size, wide + model->flat_size, 1, tolerance);
    for (size_t i = 0; i < model->parameter_count; i++) {
        const tn_parameter *parameter = &model->parameters[i];
        expect_close(parameter->name, actual + parameter->offset, wide + parameter->offset,
                     tn_parameter_size(parameter), tolerance);
    }
}

/* A mean of the examples' means would weigh each of the 2 targets 15 times as much as each of the
 * 30. Dropout is on, because its mask must not depend on the split either. */
void accumulating_equals_batching(fixture *f)
{
    f->oracle.dropout = 0.2f;
    TN_OWNED(tn_runner) *runner = make_runner(f, NULL);
    text texts[] = {make_text(f, 0, 6, 2), make_text(f, 1, 32, 30)};
    run_micro_batch(f, runner, texts, 2, 32, true);
    TN_FREED float *batched = fetch_results(f, runner);
    run_micro_batch(f, runner, &texts[1], 1, 32, true);
    run_micro_batch(f, runner, &texts[0], 1, 32, false);
    TN_FREED float *accumulated = fetch_results(f, runner);
    expect_same_results(f, accumulated, batched, f->tolerance);
}

/* Only a GPU pads. In the first batch that picks every row, and in the second only some. */
void padding_changes_no_gradient(fixture *f)
{
    f->oracle.dropout = 0.2f;
    f->oracle.smoothing = 0.1f;
    TN_OWNED(tn_runner) *runner = make_runner(f, NULL);
    text texts[][2] = {{make_text(f, 0, 32, 32), make_text(f, 1, 27, 27)},
                       {make_text(f, 2, 9, 2), make_text(f, 3, 14, 5)}};
    for (size_t i = 0; i < TN_COUNT(texts); i++) {
        runner->options.is_ragged = false;
        run_micro_batch(f, runner, texts[i], 2, 7, true);
        TN_FREED float *expected = fetch_results(f, runner);
        runner->options.is_ragged = true;
        run_micro_batch(f, runner, texts[i], 2, 7, true);
        TN_FREED float *padded = fetch_results(f, runner);
        if ((runner->batch->rows == 64) == f->model->device->is_host)
            tap_fail("the batch has %zu rows", runner->batch->rows);
        expect_same_results(f, padded, expected, f->tolerance);
    }
}

void no_targets_give_no_gradient(fixture *f)
{
    TN_OWNED(tn_runner) *runner = make_runner(f, NULL);
    text reply = make_text(f, 0, 9, 4), cut_off = make_text(f, 1, 9, 0);
    run_micro_batch(f, runner, &reply, 1, 4, true);
    TN_FREED float *before = fetch_results(f, runner);
    run_micro_batch(f, runner, &cut_off, 1, 4, false);
    TN_FREED float *after = fetch_results(f, runner);
    expect_same_results(f, after, before, 0);

    run_micro_batch(f, runner, &cut_off, 1, 4, true);
    TN_FREED float *alone = fetch_results(f, runner);
    TN_FREED float *zeros = tap_allocate(f->model->flat_size + 1, sizeof *zeros);
    expect_same_results(f, alone, zeros, 0);

    run_micro_batch(f, runner, &reply, 1, 4, true);
    run_micro_batch(f, runner, NULL, 0, 4, true);
    TN_FREED float *of_nothing = fetch_results(f, runner);
    expect_same_results(f, of_nothing, zeros, 0);
}

/* Two translations' lengths, and their sources'. The first shape comes twice, so that a backend
 * that replays steps records it. Each of the others differs from it in one way. */
static const size_t changing_shapes[][4] = {{3, 5, 4, 8}, {3, 5, 4, 8},  {5, 3, 8, 4},
                                            {3, 5, 5, 8}, {3, 5, 1, 11}, {4, 5, 4, 8}};

static float *run_shape(const fixture *f, tn_runner *runner, uint32_t step)
{
    const size_t *lengths = changing_shapes[step];
    text texts[2];
    for (uint32_t i = 0; i < 2; i++) {
        texts[i] = make_text(f, 2 * step + i, lengths[i], lengths[i]);
        texts[i].source_count = lengths[2 + i];
    }
    run_micro_batch(f, runner, texts, 2, 8, true);
    return fetch_results(f, runner);
}

/* The fresh runners come afterwards, since freeing memory makes a backend forget its recordings. */
void changing_shapes_leave_no_trace(fixture *f)
{
    TN_OWNED(tn_runner) *runner = make_runner(f, NULL);
    float *results[TN_COUNT(changing_shapes)];
    for (uint32_t step = 0; step < TN_COUNT(results); step++)
        results[step] = run_shape(f, runner, step);
    for (uint32_t step = 0; step < TN_COUNT(results); step++) {
        TN_OWNED(tn_runner) *fresh = make_runner(f, NULL);
        TN_FREED float *expected = run_shape(f, fresh, step);
        expect_same_results(f, results[step], expected, 0);
        free(results[step]);
    }
}
