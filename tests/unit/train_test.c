/* The parts of training that a run's files do not show: the loader, the schedules, the optimizer's
 * groups and ranges, the defaults, and what a step asks of its device. */
#include "data/shard_writer.h"
#include "train/learner.h"
#include "train/schedule.h"
#include "unit/scratch.h"
#include "unit/unit.h"

#include <stdlib.h>

static const double TOLERANCE = 1e-6;

/* Text whose token at position i is i modulo 256, all of it for training. */
static tn_data counting_text(size_t count)
{
    TN_OWNED(tn_vocab) *vocab = NULL;
    TN_OWNED(shard_writer) *writer = NULL;
    tn_shard_options options = TN_SHARD_DEFAULTS;
    options.val_fraction = 0;
    assert_ok(tn_vocab_of_bytes(&vocab));
    assert_ok(shard_writer_create(scratch_path("text"), vocab, TN_CONTENT_TEXT, &options, &writer));
    for (size_t i = 0; i < count; i++) {
        tn_run run = {&(uint32_t){i % 256}, 1, TN_ROLE_TARGET, i + 1 == count};
        assert_ok(shard_writer_add(writer, &run));
    }
    assert_ok(shard_writer_commit(writer, "text"));
    tn_data data;
    assert_ok(tn_data_open(&data, (tn_data_request){"text", scratch_path("text")}));
    return data;
}

static tn_recipe open_recipe(void)
{
    tn_recipe recipe;
    tn_unchoose(&recipe, sizeof recipe);
    return recipe;
}

static uint32_t window_start(tn_loader *loader, uint64_t number)
{
    tn_loaded loaded;
    assert_ok(tn_loader_read(loader, number, &loaded));
    assert_int_equal(loaded.example.count, loader->context);
    assert_int_equal(loaded.target_count, loader->context);
    for (size_t i = 0; i < loader->context; i++) {
        assert_int_equal(loaded.example.tokens[i], loaded.example.tokens[0] + i);
        assert_int_equal(loaded.example.targets[i], loaded.example.tokens[0] + i + 1);
    }
    return loaded.example.tokens[0];
}

TEST(an_epoch_has_each_window_once_and_later_ones_move_the_borders)
{
    TN_SCOPED(tn_data) data = counting_text(24 * 8 + 1);
    TN_SCOPED(tn_loader) loader = {0};
    assert_ok(tn_loader_open(&loader, &data, 8, 1));
    assert_int_equal(loader.epoch_size, 24);
    size_t moved = 0;
    for (uint64_t epoch = 0; epoch < 10; epoch++) {
        size_t reads[256] = {0};
        size_t in_order = 0;
        for (uint64_t i = 0; i < 24; i++) {
            uint32_t start = window_start(&loader, epoch * 24 + i);
            assert_int_equal(reads[start]++, 0);
            assert_true(epoch > 0 || start % 8 == 0);
            moved += start % 8 != 0;
            in_order += start / 8 == i;
        }
        assert_true(in_order < 8);
    }
    assert_true(moved > 100);
}

TEST(an_example_is_the_same_window_whatever_was_read_before)
{
    TN_SCOPED(tn_data) data = counting_text(250);
    TN_SCOPED(tn_loader) loader = {0};
    TN_SCOPED(tn_loader) reseeded = {0};
    assert_ok(tn_loader_open(&loader, &data, 7, 1));
    assert_ok(tn_loader_open(&reseeded, &data, 7, 2));
    uint32_t starts[100];
    size_t shared = 0;
    for (size_t i = 0; i < TN_COUNT(starts); i++)
        starts[i] = window_start(&loader, i);
    for (size_t i = TN_COUNT(starts); i-- > 0;) {
        assert_int_equal(window_start(&loader, i), starts[i]);
        shared += window_start(&reseeded, i) == starts[i];
    }
    assert_true(shared < 20);
}

static double scale(tn_schedule schedule, uint64_t warmup, uint64_t steps, uint64_t step)
{
    tn_plan plan = {
        .recipe = {.schedule = schedule, .warmup = warmup, .cooldown = 0.2, .lr = 10, .min_lr = 1},
        .steps = steps};
    return tn_lr_scale(&plan, step, 0);
}

TEST(the_schedules_follow_their_formulas)
{
    assert_near(scale(TN_SCHEDULE_COSINE, 10, 130, 5), 0.5, TOLERANCE);
    assert_near(scale(TN_SCHEDULE_COSINE, 10, 130, 11), 1, TOLERANCE);
    assert_near(scale(TN_SCHEDULE_COSINE, 10, 130, 51), 0.1 + 0.9 * 0.75,
                TOLERANCE); /* cos 60 degrees */
    assert_near(scale(TN_SCHEDULE_LINEAR, 10, 130, 41), 0.1 + 0.9 * 0.75, TOLERANCE);
    assert_near(scale(TN_SCHEDULE_WSD, 0, 100, 81), 1, TOLERANCE);
    assert_near(scale(TN_SCHEDULE_WSD, 0, 100, 91), 0.1 + 0.9 * 0.5, TOLERANCE);
    assert_near(scale(TN_SCHEDULE_CONSTANT, 10, 100, 100), 1, TOLERANCE);
    assert_near(scale(TN_SCHEDULE_INVERSE_SQRT, 10, 5000, 40), 0.5, TOLERANCE);
    assert_near(scale(TN_SCHEDULE_INVERSE_SQRT, 10, 5000, 4000), 0.1, TOLERANCE);

    tn_plan timed = {.recipe = {.schedule = TN_SCHEDULE_LINEAR, .time = 8, .lr = 1}};
    assert_near(tn_lr_scale(&timed, 1000, 2), 0.75, TOLERANCE);
    assert_near(tn_lr_scale(&timed, 1000, 9), 0, TOLERANCE);
    timed.recipe.warmup = 2000;
    assert_near(tn_lr_scale(&timed, 1000, 2), 0.5, TOLERANCE);
    assert_near(tn_lr_scale(&timed, 1000, 6), 0.25, TOLERANCE);
}

TEST(every_rate_is_positive_at_any_warm_up)
{
    for (tn_schedule schedule = 0; tn_schedule_names[schedule]; schedule++)
        for (uint64_t steps = 1; steps <= 4; steps++)
            for (uint64_t warmup = 0; warmup <= 6; warmup++)
                for (uint64_t step = 1; step <= steps; step++) {
                    tn_plan plan = {
                        {.schedule = schedule, .warmup = warmup, .cooldown = 0.2, .lr = 1},
                        .steps = steps};
                    double rate = tn_lr_scale(&plan, step, 0);
                    assert_true(rate > 0 && rate <= 1);
                }
}

typedef struct fixture {
    tn_data data;
    tn_plan plan;
    tn_device *device;
    tn_ranks ranks;
    tn_learner *learner;
} fixture;

static void fixture_open(fixture *tiny, tn_recipe recipe)
{
    recipe.architecture = TN_QUADTRIX; /* which has every group of parameters */
    recipe.layers = 1;
    recipe.width = 16;
    recipe.context = 8;
    recipe.batch = 4;
    tiny->data = counting_text(200);
    assert_ok(tn_plan_make(&recipe, &tiny->data, NULL, &tiny->plan));
    assert_ok(tn_device_open(&(tn_device_request){"cpu", TN_PRECISION_FP32, 1}, &tiny->device));
    tiny->ranks = TN_SINGLE_PROCESS;
    assert_ok(
        tn_learner_create(&tiny->plan, &tiny->data, tiny->device, &tiny->ranks, &tiny->learner));
    assert_ok(tn_model_initialize(tiny->learner->model, 1));
}

static void fixture_release(fixture *tiny)
{
    tn_learner_free(tiny->learner);
    tn_device_free(tiny->device);
    tn_data_release(&tiny->data);
}

/* From w = 1 with g = 2, Adam's first step is the rate itself: w = 1 - rate * decay - rate. */
TEST(each_group_has_its_rate_and_decay_and_only_the_ranges_change)
{
    tn_recipe recipe = open_recipe();
    recipe.optimizer = TN_ADAMW;
    recipe.lr = 0.2;
    recipe.embed_lr = 0.6;
    recipe.weight_decay = 0.5;
    recipe.clip = 0;
    TN_SCOPED(fixture) tiny = {0};
    fixture_open(&tiny, recipe);
    tn_model *model = tiny.learner->model;
    for (size_t i = 0; i < model->flat_size; i++) {
        model->weights[i] = 1;
        model->gradients[i] = 2;
    }
    size_t gap = model->groups[TN_GROUP_MATRIX].start + 128;
    tn_ranges ranges = {(tn_range[]){{0, gap}, {gap + 128, model->flat_size - gap - 128}}, 2};
    tn_optimizer *optimizer = &tiny.learner->optimizer;
    double norm;
    assert_ok(tn_optimizer_measure(optimizer, model->gradients, ranges));
    assert_ok(tn_optimizer_norm(optimizer, &norm));
    assert_near(norm, 2 * sqrt((double)model->flat_size - 128), TOLERANCE);
    assert_ok(tn_optimizer_update(optimizer, ranges, 1, 0.5));

    const double expected[] = {[TN_GROUP_EMBEDDING] = 0.55,
                               [TN_GROUP_MATRIX] = 0.85,
                               [TN_GROUP_HEAD] = 0.85,
                               [TN_GROUP_VECTOR] = 0.9};
    for (tn_group group = 0; group < TN_GROUP_COUNT; group++) {
        tn_range range = model->groups[group];
        assert_true(range.count > 0);
        for (size_t i = range.start; i < range.start + range.count; i++)
            assert_near(model->weights[i], i >= gap && i < gap + 128 ? 1 : expected[group],
                        TOLERANCE);
    }
}

TEST(unit_weights_have_the_variance_that_their_inputs_call_for)
{
    tn_recipe recipe = open_recipe();
    recipe.weight_init = TN_INIT_UNIT;
    TN_SCOPED(fixture) tiny = {0};
    fixture_open(&tiny, recipe);
    const tn_model *model = tiny.learner->model;
    const struct {
        const tn_parameter *parameter;
        double variance;
    } cases[] = {{model->tokens, 1},
                 {model->blocks->mlp_in.weight, 1.0 / 16},
                 {model->blocks->mlp_out.weight, 1.0 / (2 * 64)},
                 {model->head.weight, 1.0 / 16}};
    for (size_t i = 0; i < TN_COUNT(cases); i++) {
        const float *values = model->weights + cases[i].parameter->offset;
        size_t count = tn_parameter_size(cases[i].parameter);
        double squares = 0;
        for (size_t j = 0; j < count; j++)
            squares += values[j] * values[j];
        assert_true(fabs(squares / (double)count / cases[i].variance - 1) < 0.15);
    }
}

static struct {
    const tn_backend *backend;
    size_t allocations, downloaded;
} watched;

static tn_status count_allocation(tn_device *device, size_t bytes, void **memory)
{
    watched.allocations++;
    return watched.backend->allocate(device, bytes, memory);
}

static tn_status count_download(tn_device *device, void *to, const void *from, size_t bytes)
{
    watched.downloaded += bytes;
    return watched.backend->download(device, to, from, bytes);
}

static bool never(void *state __attribute__((unused)))
{
    return false;
}

TEST(a_steady_step_allocates_nothing_and_downloads_two_numbers)
{
    tn_recipe recipe = open_recipe();
    recipe.accumulate = 3;
    TN_SCOPED(fixture) tiny = {0};
    fixture_open(&tiny, recipe);
    tn_log_row row;
    assert_ok(tn_learner_step(tiny.learner, 0, (tn_stop_check){never}, &row));

    watched.backend = tiny.device->backend;
    tn_backend counting = *watched.backend;
    counting.allocate = count_allocation;
    counting.download = count_download;
    tiny.device->backend = &counting;
    for (int i = 0; i < 10; i++)
        assert_ok(tn_learner_step(tiny.learner, 0, (tn_stop_check){never}, &row));
    tiny.device->backend = watched.backend;
    assert_int_equal(watched.allocations, 0);
    assert_int_equal(watched.downloaded, 10 * 2 * sizeof(double));
}

TEST(the_defaults_suit_any_size_that_is_given)
{
    TN_SCOPED(tn_data) data = counting_text(5000);
    for (size_t size = 1; size <= 256; size++) {
        tn_recipe recipes[5] = {open_recipe(), open_recipe(), open_recipe(), open_recipe(),
                                open_recipe()};
        recipes[0].width = size;
        recipes[1].heads = size;
        recipes[2].kv_heads = size;
        recipes[3].accumulate = size;
        recipes[4].batch_tokens = size;
        for (size_t i = 0; i < TN_COUNT(recipes); i++) {
            tn_plan plan;
            assert_ok(tn_plan_make(&recipes[i], &data, NULL, &plan));
            assert_true(plan.steps > plan.recipe.warmup);
        }
    }
}

/* A minute of two cores is about 9e12 operations, and a token costs 6 for each weight. */
TEST(the_default_run_takes_about_a_minute_on_any_amount_of_data)
{
    TN_SCOPED(tn_data) data = counting_text(100);
    for (data.tokens = 50000; data.tokens < 1000000000000; data.tokens *= 10) {
        data.datasets[0].tokens = data.tokens;
        data.datasets[0].val_tokens = data.val_tokens = data.tokens / 9;
        tn_recipe recipe = open_recipe();
        tn_plan plan;
        TN_OWNED(tn_model) *model = NULL;
        assert_ok(tn_plan_make(&recipe, &data, NULL, &plan));
        assert_ok(tn_model_create(&plan.config, &model));
        double tokens = (double)(plan.steps * plan.batch * plan.recipe.context);
        uint64_t validations = plan.steps / plan.recipe.eval_every + 1;
        uint64_t cap = plan.recipe.eval_tokens;
        double validated = (double)(validations * (cap ? cap : data.val_tokens));
        assert_in_range((6 * tokens + 2 * validated) * (double)model->weight_count, 5e11, 11e12);
        assert_true(plan.recipe.dropout > 0 || tokens < 7 * (double)data.tokens);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_epoch_has_each_window_once_and_later_ones_move_the_borders),
        cmocka_unit_test(an_example_is_the_same_window_whatever_was_read_before),
        cmocka_unit_test(the_schedules_follow_their_formulas),
        cmocka_unit_test(every_rate_is_positive_at_any_warm_up),
        cmocka_unit_test(each_group_has_its_rate_and_decay_and_only_the_ranges_change),
        cmocka_unit_test(unit_weights_have_the_variance_that_their_inputs_call_for),
        cmocka_unit_test(a_steady_step_allocates_nothing_and_downloads_two_numbers),
        cmocka_unit_test(the_defaults_suit_any_size_that_is_given),
        cmocka_unit_test(the_default_run_takes_about_a_minute_on_any_amount_of_data),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
