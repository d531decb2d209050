/* Frozen parameters in training: the partition, the optimizers and checkpoints pass over them. */
#include "base/memory.h"
#include "train/optimizer.h"
#include "train/partition.h"
#include "unit/scratch.h"
#include "unit/unit.h"

enum {
    WIDTH = 32,
    LARGEST = 259 * WIDTH,
};

/* The first and the last parameter of a group, and one between. */
static const char FROZEN[] = "@(tokens|blocks.0.qkv|blocks.0.mlp_in|blocks.1.mlp_out|norm).weight";

static tn_device *device;
static char ones[TN_DTYPE_COUNT][LARGEST * sizeof(float)] __attribute__((aligned(4)));

static int open_device(void **state __attribute__((unused)))
{
    static float values[LARGEST];
    for (size_t i = 0; i < LARGEST; i++)
        values[i] = 1;
    for (tn_dtype dtype = 0; (int)dtype < TN_DTYPE_COUNT; dtype++)
        tn_convert(ones[dtype], dtype, values, TN_F32, LARGEST);
    assert_ok(tn_device_open(&(tn_device_request){"cpu", TN_PRECISION_FP32, 1}, &device));
    return 0;
}

static int close_device(void **state __attribute__((unused)))
{
    tn_device_free(device);
    return 0;
}

static tn_model *partly_frozen_model(void)
{
    tn_config config = tn_config_of(TN_LLAMA);
    config.vocabulary = 259;
    config.context = 4;
    config.layers = 2;
    config.width = config.ffn = WIDTH;
    config.heads = 2;
    tn_model *model = NULL;
    assert_ok(tn_model_create(&config, &model));
    tn_model_freeze(model, FROZEN);
    assert_ok(tn_model_place(model, device));
    return model;
}

TEST(buckets_cover_the_trainable_parameters_once)
{
    TN_OWNED(tn_model) *model = partly_frozen_model();
    /* The head, 8 of the 14 squares that the blocks' matrices make, and 4 norms padded to 128. */
    assert_int_equal(model->flat_size, tn_round_up(LARGEST, 128) + 8 * WIDTH * WIDTH + 4 * 128);
    for (tn_partitioning how = TN_PARTITION_NONE; how <= TN_PARTITION_WHOLE_MATRICES; how++) {
        TN_SCOPED(tn_partition) partition = {0};
        assert_ok(tn_partition_make(&partition, model, (tn_world){.rank = 1, .size = 3}, how));
        TN_FREED int *covered = NULL;
        assert_ok(TN_ALLOC(covered, model->flat_size));
        for (size_t i = 0; i < partition.count; i++) {
            tn_range range = partition.buckets[i].range;
            assert_true(range.start < model->flat_size);
            assert_true(range.count <= model->flat_size - range.start);
            for (size_t j = range.start; j < range.start + range.count; j++)
                covered[j]++;
        }
        for (size_t i = 0; i < model->flat_size; i++)
            assert_int_equal(covered[i], 1);
    }
}

TEST(muon_is_given_only_the_trainable_matrices)
{
    TN_OWNED(tn_model) *model = partly_frozen_model();
    tn_recipe recipe = {.optimizer = TN_MUON, .muon_lr = 1, .weight_decay = 0.5};
    tn_ranges all = {&(tn_range){0, model->flat_size}, 1};
    TN_SCOPED(tn_optimizer) optimizer = {0};
    assert_ok(tn_optimizer_open(&optimizer, model, &recipe, all));
    for (size_t i = 0; i < model->flat_size; i++)
        model->weights[i] = 1;
    assert_ok(tn_optimizer_measure(&optimizer, model->gradients, all));
    assert_ok(tn_optimizer_update(&optimizer, all, 1, 1));
    /* With no gradient, one step of decay halves the matrices. The rest have a rate of 0. */
    tn_range matrices = model->groups[TN_GROUP_MATRIX];
    for (size_t i = 0; i < model->flat_size; i++)
        assert_near(model->weights[i], i - matrices.start < matrices.count ? 0.5 : 1, 1e-6);
}

static const char *stored_type(const tn_checkpoint *checkpoint, const char *name)
{
    const tn_stored_tensor *tensor = tn_safetensors_find(tn_checkpoint_file(checkpoint), name);
    return tensor ? tensor->type : "none";
}

static void assert_all_ones(const tn_parameter *parameter)
{
    static float values[LARGEST];
    tn_matrix stored = parameter->value.blocks[0].matrix;
    tn_convert(values, TN_F32, stored.data, stored.dtype, tn_parameter_size(parameter));
    for (size_t i = 0; i < tn_parameter_size(parameter); i++)
        assert_near(values[i], 1, 1e-3);
}

TEST(a_checkpoint_keeps_a_frozen_type_and_has_no_state_for_it)
{
    TN_OWNED(tn_model) *model = partly_frozen_model();
    assert_ok(tn_model_initialize(model, 1));
    tn_matrix q8 = {ones[TN_Q8_0], TN_Q8_0}, bf16 = {ones[TN_BF16], TN_BF16};
    for (tn_parameter *p = model->parameters; p < model->parameters + model->parameter_count; p++)
        if (!p->trains)
            assert_ok(tn_model_set(model, p, tn_whole_value(p, bf16)));
    assert_ok(tn_model_set(model, model->blocks[0].qkv.weight,
                           (tn_value){{{q8, WIDTH}, {q8, WIDTH}, {q8, WIDTH}}}));
    assert_ok(tn_model_set(model, model->blocks[0].mlp_in.weight,
                           (tn_value){{{bf16, WIDTH}, {q8, WIDTH}}}));
    TN_OWNED(tn_vocab) *vocab = NULL;
    assert_ok(tn_vocab_of_bytes(&vocab));
    tn_checkpoint_contents contents = {model, vocab, .states = &(tn_state){"m", model->weights}, 1};
    assert_ok(tn_checkpoint_save(scratch_path("saved"), &contents));

    TN_OWNED(tn_checkpoint) *saved = NULL;
    assert_ok(tn_checkpoint_open(scratch_path("saved"), &saved));
    assert_ok(tn_checkpoint_verify(saved));
    assert_string_equal(stored_type(saved, "tokens.weight"), "BF16");
    assert_string_equal(stored_type(saved, "blocks.0.qkv.weight"), "U8");
    assert_string_equal(stored_type(saved, "blocks.0.mlp_in.weight"), "F32");
    assert_string_equal(stored_type(saved, "m.blocks.0.qkv.weight"), "none");
    assert_string_equal(stored_type(saved, "m.blocks.1.qkv.weight"), "F32");

    TN_OWNED(tn_model) *loaded = partly_frozen_model();
    assert_ok(tn_checkpoint_load_weights(saved, loaded));
    assert_ok(tn_checkpoint_load_state(saved, loaded, (tn_state){"m", loaded->gradients}));
    assert_memory_equal(loaded->weights, model->weights, model->flat_size * sizeof(float));
    assert_memory_equal(loaded->gradients, model->weights, model->flat_size * sizeof(float));
    for (size_t i = 0; i < loaded->parameter_count; i++)
        if (!loaded->parameters[i].trains)
            assert_all_ones(&loaded->parameters[i]);
    assert_ptr_equal(
        loaded->blocks[0].qkv.weight->value.blocks[0].matrix.data,
        tn_safetensors_find(tn_checkpoint_file(saved), "blocks.0.qkv.weight")->bytes.data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(buckets_cover_the_trainable_parameters_once),
        cmocka_unit_test(muon_is_given_only_the_trainable_matrices),
        cmocka_unit_test(a_checkpoint_keeps_a_frozen_type_and_has_no_state_for_it),
    };
    return cmocka_run_group_tests(tests, open_device, close_device);
}
