/* The table of model families, and the settings that only some checkpoints store. */
#include "checkpoint/checkpoint.h"
#include "checkpoint/convert.h"
#include "checkpoint/family.h"
#include "lm/lm.h"
#include "unit/scratch.h"
#include "unit/unit.h"

static tn_config small(tn_config config)
{
    config.vocabulary = 259;
    config.context = 4;
    config.layers = 2;
    config.width = 12;
    config.ffn = 48;
    config.heads = config.kv_heads = 2;
    config.head_size = 6;
    config.attention_scalar = config.attention_scalar ? 6 : 0;
    return config;
}

static void save_random_model(const tn_config *config, const char *name)
{
    TN_OWNED(tn_device) *device = NULL;
    TN_OWNED(tn_model) *model = NULL;
    TN_OWNED(tn_vocab) *vocab = NULL;
    assert_ok(tn_device_open(&(tn_device_request){"cpu", .threads = 1}, &device));
    assert_ok(tn_vocab_of_bytes(&vocab));
    assert_ok(tn_model_create(config, &model));
    assert_ok(tn_model_place(model, device));
    for (size_t i = 0; i < model->parameter_count; i++)
        model->parameters[i].initial_deviation = 1; /* biases too */
    assert_ok(tn_model_initialize(model, 1));
    assert_ok(tn_checkpoint_save(scratch_path(name), &(tn_checkpoint_contents){model, vocab}));
}

static tn_status convert(const char *from, tn_model_format format, const char *to)
{
    TN_OWNED(tn_source) *source = NULL;
    TN_TRY(tn_source_open(scratch_path(from), NULL, &source));
    return tn_source_write(source, &(tn_target){scratch_path(to), format});
}

static bool are_equal(const char *one, const char *other)
{
    TN_SCOPED(tn_buffer) a = file_contents(scratch_path(one));
    TN_SCOPED(tn_buffer) b = file_contents(scratch_path(other));
    return tn_span_equal(tn_buffer_span(&a), tn_buffer_span(&b));
}

enum {
    TOKENS = 4,
    LOGITS = TOKENS * 259,
};

static void compute_logits(const char *name, float *logits)
{
    TN_OWNED(tn_lm) *lm = NULL;
    assert_ok(tn_lm_create(&lm));
    lm->request = (tn_device_request){"cpu", TN_PRECISION_FP32, .threads = 1};
    assert_ok(tn_lm_open(lm, scratch_path(name)));
    assert_ok(tn_lm_logits(lm, (uint32_t[TOKENS]){7, 200, 31, 99}, TOKENS, logits, LOGITS));
}

static void assert_runs_alike(const char *one, const char *other)
{
    float expected[LOGITS], logits[LOGITS];
    compute_logits(one, expected);
    compute_logits(other, logits);
    for (size_t i = 0; i < LOGITS; i++)
        assert_true(fabsf(logits[i] - expected[i]) < 1e-3f);
}

TEST(each_family_runs_and_comes_back_from_hugging_face_and_gguf)
{
    for (const model_family *family = model_families; family->name; family++) {
        tn_config config;
        assert_ok(family_config(family, &config));
        config = small(config);
        save_random_model(&config, "model");
        assert_ok(convert("model", TN_FORMAT_HUGGING_FACE, "folder"));
        assert_ok(convert("folder", TN_FORMAT_NATIVE, "back"));
        assert_true(are_equal("model", "back"));
        for (const family_key *key = family->gguf.keys; key->key; key++)
            assert_in_range(tn_config_field(key->field)->type, TN_FIELD_COUNT, TN_FIELD_REAL);
        assert_ok(convert("model", TN_FORMAT_GGUF, "gguf"));
        assert_ok(convert("gguf", TN_FORMAT_GGUF, "again"));
        assert_true(are_equal("gguf", "again"));
        assert_ok(convert("gguf", TN_FORMAT_HUGGING_FACE, "folder of gguf"));
        assert_runs_alike("model", "folder");
        assert_runs_alike("model", "gguf");
        assert_runs_alike("model", "folder of gguf");
    }
}

TEST(gguf_brings_back_biases_scaled_rope_and_windows)
{
    const model_family *gemma;
    tn_config configs[3] = {tn_config_of(TN_LLAMA), tn_config_of(TN_LLAMA)};
    configs[0].qkv_bias = configs[0].attention_out_bias = configs[0].linear_bias = true;
    configs[0].rope_scaling.linear_factor = 2.3;
    configs[1].rope_scaling.llama3 = (tn_llama3_scaling){8, 0.1, 0.5, 3};
    assert_ok(family_named("gemma3_text", &gemma));
    assert_ok(family_config(gemma, &configs[2]));
    configs[2].window = configs[2].global_every = 2;
    for (size_t i = 0; i < TN_COUNT(configs); i++) {
        configs[i] = small(configs[i]);
        save_random_model(&configs[i], "model");
        assert_ok(convert("model", TN_FORMAT_GGUF, "gguf"));
        assert_runs_alike("model", "gguf");
    }
}

/* Llama's GGUF is interleaved. So the direct way reorders no rows, and the other reorders them
 * twice. */
TEST(an_interleaved_model_is_reordered_for_hugging_face)
{
    tn_config config = small(tn_config_of(TN_LLAMA));
    config.qkv_bias = config.attention_out_bias = config.linear_bias = true;
    config.rope_pairing = TN_ROPE_INTERLEAVED;
    save_random_model(&config, "interleaved");
    assert_ok(convert("interleaved", TN_FORMAT_GGUF, "direct"));
    assert_ok(convert("interleaved", TN_FORMAT_HUGGING_FACE, "folder"));
    assert_ok(convert("folder", TN_FORMAT_GGUF, "indirect"));
    assert_true(are_equal("direct", "indirect"));

    config.rope_pairing = TN_ROPE_HALVES;
    save_random_model(&config, "halves");
    assert_ok(convert("halves", TN_FORMAT_GGUF, "reordered"));
    assert_false(are_equal("direct", "reordered"));
}

static void assert_stored(const tn_config *config, const char *key, const char *expected)
{
    TN_OWNED(tn_checkpoint) *checkpoint = NULL;
    save_random_model(config, "model");
    assert_ok(tn_checkpoint_open(scratch_path("model"), &checkpoint));
    const char *text = tn_safetensors_text(tn_checkpoint_file(checkpoint), key);
    assert_string_equal(text ? text : "absent", expected);
    assert_int_equal(tn_checkpoint_config(checkpoint)->gated, config->gated);
    assert_int_equal(tn_checkpoint_config(checkpoint)->rope_pairing, config->rope_pairing);
}

TEST(gating_and_pairing_are_stored_only_when_not_implied)
{
    tn_config config = small(tn_config_of(TN_LLAMA));
    assert_stored(&config, "model.activation", "swiglu");
    assert_stored(&config, "model.gated", "absent");
    assert_stored(&config, "model.rope-pairing", "absent");
    config.activation = TN_GELU_TANH;
    config.rope_pairing = TN_ROPE_INTERLEAVED;
    assert_stored(&config, "model.gated", "true");
    assert_stored(&config, "model.rope-pairing", "interleaved");
    config.gated = false;
    assert_stored(&config, "model.gated", "absent");
}

static tn_status find_family(tn_config config)
{
    const model_family *family;
    return family_for_gguf(&config, &family);
}

TEST(a_model_of_no_family_is_refused_by_what_sets_it_apart)
{
    const tn_config gpt2 = small(tn_config_of(TN_GPT2)), llama = small(tn_config_of(TN_LLAMA));
    tn_config config = gpt2;
    config.kv_heads = 1;
    assert_fails(find_family(config), TN_ERROR_UNSUPPORTED, "a gpt2 with kv-heads = 1");
    config = gpt2;
    config.head_size = 4;
    assert_fails(find_family(config), TN_ERROR_UNSUPPORTED, "do not add up to the width");
    config = gpt2;
    config.gated = true;
    assert_fails(find_family(config), TN_ERROR_UNSUPPORTED, "a gpt2 with gated = true");
    config = llama;
    config.activation = TN_GELU_TANH;
    assert_fails(find_family(config), TN_ERROR_UNSUPPORTED, "llama with activation = gelu-tanh");
    config = llama;
    config.attention_out_bias = true;
    assert_fails(find_family(config), TN_ERROR_UNSUPPORTED, "attention-out-bias = true");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_family_runs_and_comes_back_from_hugging_face_and_gguf),
        cmocka_unit_test(gguf_brings_back_biases_scaled_rope_and_windows),
        cmocka_unit_test(an_interleaved_model_is_reordered_for_hugging_face),
        cmocka_unit_test(gating_and_pairing_are_stored_only_when_not_implied),
        cmocka_unit_test(a_model_of_no_family_is_refused_by_what_sets_it_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
