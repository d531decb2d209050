/* The arena, batches, and the memory that a step takes. */
#include "base/random.h"
#include "cpu/cpu.h"
#include "model/runner.h"
#include "model/weights.h"
#include "unit/unit.h"

TEST(arena_pieces_never_overlap_and_join_again_when_given_back)
{
    static char blocks[2][1 << 14];
    TN_SCOPED(tn_arena) arena = {0};
    assert_ok(tn_arena_add_block(&arena, blocks[1], sizeof blocks[1]));
    assert_ok(tn_arena_add_block(&arena, blocks[0], sizeof blocks[0]));
    void *pieces[32] = {0};
    size_t sizes[32] = {0};
    for (uint64_t turn = 0; turn < 5000 + 32; turn++) {
        size_t slot = turn < 5000 ? tn_random(1, turn) % 32 : turn - 5000;
        if (pieces[slot]) {
            for (size_t i = 0; i < sizes[slot]; i++)
                assert_true(((char *)pieces[slot])[i] == (char)slot);
            tn_arena_give_back(&arena, TN_TAKE(pieces[slot]), sizes[slot]);
        } else if (turn < 5000) {
            sizes[slot] = 1 + tn_random(2, turn) % 3000;
            assert_ok(tn_arena_take(&arena, sizes[slot], &pieces[slot]));
            if (pieces[slot])
                memset(pieces[slot], (int)slot, sizes[slot]);
        }
    }
    assert_ok(tn_arena_take(&arena, sizeof blocks[1] + 1, &pieces[0]));
    assert_null(pieces[0]);
    assert_ok(tn_arena_take(&arena, sizeof blocks[1], &pieces[0]));
    assert_ptr_equal(pieces[0], blocks[1]);
}

static tn_device *open_cpu(void)
{
    tn_device *device = NULL;
    assert_ok(tn_device_open(&(tn_device_request){"cpu", .threads = 1}, &device));
    return device;
}

static tn_model *small_model(tn_device *device, tn_architecture architecture, size_t layers,
                             const char *frozen)
{
    tn_config config = tn_config_of(architecture);
    config.vocabulary = 20;
    config.context = 8;
    config.layers = layers;
    config.width = 16;
    config.heads = 2;
    tn_model *model = NULL;
    assert_ok(tn_model_create(&config, &model));
    tn_model_freeze(model, frozen);
    assert_ok(tn_model_place(model, device));
    assert_ok(tn_model_initialize(model, 1));
    static const float zeros[16 * 128];
    for (tn_parameter *p = model->parameters; p < model->parameters + model->parameter_count; p++)
        if (!p->trains)
            assert_ok(tn_model_set(model, p, tn_whole_value(p, (tn_matrix){zeros, TN_F32})));
    return model;
}

static const uint32_t tokens[] = {1, 2, 3, 4, 5, 6, 7, 8, 9};
static const int32_t targets[] = {2, 3, 4, 5, 6, 7, 8, 9, 10};

static tn_runner *runner_with(tn_model *model, tn_example example)
{
    tn_runner *runner = NULL;
    assert_ok(tn_runner_create(model, &(tn_runner_options){example.count, 1}, &runner));
    assert_ok(tn_batch_add(runner->batch, &example));
    return runner;
}

TEST(training_orders_rows_by_token_and_then_by_row)
{
    const uint32_t ids[] = {70000, 5, 256, 5, 0, 70000, 255};
    const int32_t expected[] = {4, 1, 3, 6, 2, 0, 5};
    TN_OWNED(tn_device) *device = open_cpu();
    TN_OWNED(tn_batch) *batch = NULL;
    assert_ok(tn_batch_create(device, 7, 1, false, (tn_ngrams){0}, &batch));
    assert_ok(tn_batch_add(batch, &(tn_example){ids, .count = 7}));
    tn_batch_prepare_training(batch, 0, 1);
    assert_memory_equal(batch->host.token_order, expected, sizeof expected);
}

TEST(steps_use_exactly_the_memory_that_was_planned)
{
    TN_OWNED(tn_device) *device = open_cpu();
    for (tn_architecture architecture = TN_GPT2; architecture <= TN_LLAMA; architecture++) {
        TN_OWNED(tn_model) *model = small_model(device, architecture, 3, "");
        TN_OWNED(tn_runner) *runner = runner_with(model, (tn_example){tokens, targets, 8});
        for (int part = 0; part < 3; part++)
            assert_ok(tn_run_gradients(runner, (tn_micro_batch){0, 1, part == 0}));
        const int32_t after_prompt[] = {TN_NO_TARGET, 3, 4, 5, 6, 7, 8, 9};
        tn_batch_clear(runner->batch);
        assert_ok(tn_batch_add(runner->batch, &(tn_example){tokens, after_prompt, 8}));
        assert_ok(tn_run_gradients(runner, (tn_micro_batch){0, 1, true}));
        const tn_arena *arena = &runner->tape->arena;
        assert_int_equal(arena->block_count, 1);
        assert_int_equal(arena->high_water, arena->blocks[0].size);
        assert_int_equal(arena->piece_count, 0);
    }
}

TEST(inference_takes_no_more_memory_for_more_layers)
{
    TN_OWNED(tn_device) *device = open_cpu();
    size_t high_water[2];
    for (size_t i = 0; i < 2; i++) {
        TN_OWNED(tn_model) *model = small_model(device, TN_GPT2, i ? 40 : 4, "");
        TN_OWNED(tn_runner) *runner = runner_with(model, (tn_example){tokens, targets, 8});
        float losses[8];
        assert_ok(tn_run_scores(runner, losses, NULL));
        high_water[i] = runner->tape->arena.high_water;
    }
    assert_int_equal(high_water[1], high_water[0]);
}

static size_t weight_gradients, input_gradients;

static tn_status count_linear_backward(tn_device *device, const tn_linear_args *args,
                                       const tn_linear_gradients *gradients)
{
    weight_gradients += gradients->weight.data != NULL;
    input_gradients += gradients->x.data != NULL;
    return tn_cpu_backend.linear_backward(device, args, gradients);
}

/* The last block's mlp_in trains. A call of a function that is NULL would crash. */
TEST(nothing_is_kept_or_differentiated_below_the_lowest_trainable_parameter)
{
    tn_backend counting = tn_cpu_backend;
    counting.linear_backward = count_linear_backward;
    counting.attention_backward = NULL;
    counting.embedding_backward = NULL;
    TN_OWNED(tn_device) *device = open_cpu();
    device->backend = &counting;
    size_t high_water[2];
    for (size_t i = 0; i < 2; i++) {
        TN_OWNED(tn_model) *model = small_model(
            device, TN_LLAMA, i ? 40 : 4, i ? "!(blocks.39.mlp_in.*)" : "!(blocks.3.mlp_in.*)");
        assert_int_equal(model->flat_size, 16 * 128);
        TN_OWNED(tn_runner) *runner = runner_with(model, (tn_example){tokens, targets, 8});
        weight_gradients = input_gradients = 0;
        assert_ok(tn_run_gradients(runner, (tn_micro_batch){0, 1, true}));
        assert_int_equal(weight_gradients, 1); /* mlp_in's */
        assert_int_equal(input_gradients, 1);  /* mlp_out's */
        high_water[i] = runner->tape->arena.high_water;
    }
    assert_int_equal(high_water[1], high_water[0]);
}

TEST(a_batch_that_the_model_cannot_take_is_refused)
{
    TN_OWNED(tn_device) *device = open_cpu();
    TN_OWNED(tn_model) *model = small_model(device, TN_GPT2, 1, "");
    float losses[9];
    TN_OWNED(tn_runner) *too_long = runner_with(model, (tn_example){tokens, targets, 9});
    assert_fails(tn_run_scores(too_long, losses, NULL), TN_ERROR_ARGUMENT, "context of 8");
    assert_fails(tn_batch_add(too_long->batch, &(tn_example){tokens, .count = 1}),
                 TN_ERROR_ARGUMENT, "no room");
    TN_OWNED(tn_runner) *unknown = runner_with(model, (tn_example){tokens, (int32_t[]){20}, 1});
    assert_fails(tn_run_scores(unknown, losses, NULL), TN_ERROR_DATA, "token 20");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arena_pieces_never_overlap_and_join_again_when_given_back),
        cmocka_unit_test(training_orders_rows_by_token_and_then_by_row),
        cmocka_unit_test(steps_use_exactly_the_memory_that_was_planned),
        cmocka_unit_test(inference_takes_no_more_memory_for_more_layers),
        cmocka_unit_test(nothing_is_kept_or_differentiated_below_the_lowest_trainable_parameter),
        cmocka_unit_test(a_batch_that_the_model_cannot_take_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
