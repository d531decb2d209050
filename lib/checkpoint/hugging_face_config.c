/* config.json, both ways, and the names of the tensors. */
#include "checkpoint/hugging_face.h"

#include "base/json.h"
#include "base/memory.h"

/* GPT-2's layers are Conv1D, whose matrices are the transposes of nn.Linear's. */
static const layer_names gpt2_names = {
    .tokens = "transformer.wte",
    .positions = "transformer.wpe",
    .blocks = "transformer.h",
    .norm = "transformer.ln_f",
    .head = "lm_head",
    .attention_norm = "ln_1",
    .qkv = {"attn.c_attn"},
    .attention_out = "attn.c_proj",
    .mlp_norm = "ln_2",
    .mlp_in = {"mlp.c_fc"},
    .mlp_out = "mlp.c_proj",
    .transposed = true,
    .always_biased = true,
};

static const layer_names llama_names = {
    .tokens = "model.embed_tokens",
    .blocks = "model.layers",
    .norm = "model.norm",
    .head = "lm_head",
    .attention_norm = "input_layernorm",
    .qkv = {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"},
    .attention_out = "self_attn.o_proj",
    .mlp_norm = "post_attention_layernorm",
    .mlp_in = {"mlp.gate_proj", "mlp.up_proj"},
    .mlp_out = "mlp.down_proj",
};

const layer_names *hugging_face_names(tn_architecture family)
{
    return family == TN_LLAMA ? &llama_names : &gpt2_names;
}

/* Their key, and the name of our field. */
typedef struct setting {
    const char *key, *field;
} setting;

static const setting gpt2_settings[] = {
    {"vocab_size", "vocabulary"},
    {"n_positions", "context"},
    {"n_layer", "layers"},
    {"n_embd", "width"},
    {"n_inner", "ffn"},
    {"n_head", "heads"},
    {"layer_norm_epsilon", "norm-epsilon"},
    {"tie_word_embeddings", "tied"},
    {0},
};

/* transformers takes these too, and lets them win. */
static const setting gpt2_synonyms[] = {
    {"max_position_embeddings", "context"},
    {"num_hidden_layers", "layers"},
    {"hidden_size", "width"},
    {"num_attention_heads", "heads"},
    {0},
};

static const setting llama_settings[] = {
    {"vocab_size", "vocabulary"},        {"max_position_embeddings", "context"},
    {"num_hidden_layers", "layers"},     {"hidden_size", "width"},
    {"intermediate_size", "ffn"},        {"num_attention_heads", "heads"},
    {"num_key_value_heads", "kv-heads"}, {"head_dim", "head-size"},
    {"rms_norm_eps", "norm-epsilon"},    {"rope_theta", "position-base"},
    {"attention_bias", "qkv-bias"},      {"mlp_bias", "linear-bias"},
    {"tie_word_embeddings", "tied"},     {0},
};

/* The first name of an activation is the one that is written. */
static const struct {
    const char *name;
    tn_activation activation;
} activations[] = {
    {"gelu_new", TN_GELU_TANH},  {"gelu_pytorch_tanh", TN_GELU_TANH},
    {"gelu_fast", TN_GELU_TANH}, {"gelu", TN_GELU_ERF},
    {"relu", TN_RELU},           {"linear", TN_IDENTITY},
};

/* A number or a flag is spelled in JSON as it is in our fields. What is absent keeps its value. */
static tn_status read_settings(const json_t *json, const setting *settings, tn_config *config)
{
    for (; settings->key; settings++) {
        const json_t *value = json_object_get(json, settings->key);
        if (json_is_absent(value))
            continue;
        TN_FREED char *text = json_dumps(value, JSON_ENCODE_ANY);
        if (!text)
            return tn_fail_memory();
        const tn_field *field = tn_config_field(settings->field);
        TN_TRY_AT(tn_as_bad_data(tn_field_parse(field, text, config)), "%s", settings->key);
    }
    return TN_OK;
}

static tn_status refuse(const char *what, tn_span name)
{
    return tn_fail(TN_ERROR_UNSUPPORTED, "%s '%.60s' is not implemented", what, name.data);
}

/* Fails if a setting is present and is not what we compute. */
static tn_status require(const json_t *json, const char *key, const char *json_text)
{
    json_auto_t *expected = json_loads(json_text, JSON_DECODE_ANY, NULL);
    const json_t *value = json_object_get(json, key);
    bool is_same_number = json_is_number(value) && json_is_number(expected) &&
                          json_number_value(value) == json_number_value(expected);
    if (json_is_absent(value) || is_same_number || json_equal(value, expected))
        return TN_OK;
    return tn_fail(TN_ERROR_UNSUPPORTED, "'%s' is not implemented, except as %s", key, json_text);
}

static tn_status read_gpt2(const json_t *json, tn_config *config)
{
    *config = tn_config_of(TN_GPT2);
    config->vocabulary = 50257; /* transformers' defaults, for what a file leaves out */
    config->context = 1024;
    config->layers = 12;
    config->width = 768;
    config->heads = 12;
    TN_TRY(read_settings(json, gpt2_settings, config));
    TN_TRY(read_settings(json, gpt2_synonyms, config));
    TN_TRY(require(json, "scale_attn_weights", "true"));
    TN_TRY(require(json, "scale_attn_by_inverse_layer_idx", "false"));
    TN_TRY(require(json, "add_cross_attention", "false"));
    if (json_is_absent(json_object_get(json, "activation_function")))
        return TN_OK;
    for (size_t i = 0; i < TN_COUNT(activations); i++) {
        config->activation = activations[i].activation;
        if (json_says(json, "activation_function", activations[i].name))
            return TN_OK;
    }
    return refuse("the activation", json_span_at(json, "activation_function"));
}

/* Older files have "rope_scaling", and newer ones "rope_parameters", which holds the base too. */
static tn_status read_rope(const json_t *rope, tn_config *config)
{
    static const setting base[] = {{"rope_theta", "position-base"}, {0}};
    const char *key = json_object_get(rope, "rope_type") ? "rope_type" : "type";
    if (json_object_get(rope, key) && !json_says(rope, key, "default"))
        return refuse("the rope scaling", json_span_at(rope, key));
    TN_TRY(require(rope, "partial_rotary_factor", "1"));
    return read_settings(rope, base, config);
}

static tn_status read_llama(const json_t *json, tn_config *config)
{
    *config = tn_config_of(TN_LLAMA);
    config->vocabulary = 32000;
    config->context = 2048;
    config->layers = 32;
    config->width = 4096;
    config->ffn = 11008;
    config->heads = 32;
    config->norm_epsilon = 1e-6;
    TN_TRY(read_settings(json, llama_settings, config));
    TN_TRY(read_rope(json_object_get(json, "rope_parameters"), config));
    TN_TRY(read_rope(json_object_get(json, "rope_scaling"), config));
    TN_TRY(require(json, "hidden_act", "\"silu\""));
    TN_TRY(require(json, "partial_rotary_factor", "1"));
    TN_TRY(require(json, "rope_interleaved", "false"));
    if (config->qkv_bias != config->linear_bias)
        return tn_fail(TN_ERROR_UNSUPPORTED,
                       "'attention_bias' and 'mlp_bias' are implemented only together");
    return TN_OK;
}

tn_status hugging_face_read_config(const json_t *json, tn_config *config)
{
    TN_TRY(require(json, "quantization_config", "null"));
    if (json_says(json, "model_type", "gpt2"))
        return read_gpt2(json, config);
    if (json_says(json, "model_type", "llama"))
        return read_llama(json, config);
    return tn_fail(TN_ERROR_UNSUPPORTED, "the model type is '%.60s'; only gpt2 and llama are read",
                   json_span_at(json, "model_type").data);
}

static tn_status put(json_t *json, const char *key, json_t *value)
{
    return json_object_set_new(json, key, value) == 0 ? TN_OK : tn_fail_memory();
}

static tn_status put_settings(json_t *json, const setting *settings, const tn_config *config)
{
    for (; settings->key; settings++) {
        const tn_field *field = tn_config_field(settings->field);
        TN_SCOPED(tn_buffer) text = {0};
        TN_TRY(tn_field_print(field, config, &text));
        size_t flags =
            JSON_DECODE_ANY | (field->type == TN_FIELD_REAL ? JSON_DECODE_INT_AS_REAL : 0);
        TN_TRY(put(json, settings->key, json_loads(text.data, flags, NULL)));
    }
    return TN_OK;
}

static const char *activation_name(tn_activation activation)
{
    size_t i = 0;
    while (i + 1 < TN_COUNT(activations) && activations[i].activation != activation)
        i++;
    return activations[i].name;
}

/* Generation ends at the tokenizer's own stop token, the end of a turn, or the end of text. */
static json_t *stop_ids(const tn_vocab *vocab)
{
    uint32_t ids[TN_STOP_TOKEN_LIMIT];
    switch (tn_vocab_stop_tokens(vocab, ids)) {
    case 0:
        return json_null();
    case 1:
        return json_integer(ids[0]);
    case 2:
        return json_pack("[ii]", (int)ids[0], (int)ids[1]);
    default:
        return json_pack("[iii]", (int)ids[0], (int)ids[1], (int)ids[2]);
    }
}

tn_status hugging_face_print_config(const conversion *job, tn_architecture family, tn_buffer *text)
{
    static const char *const dtypes[] = {
        [TN_F32] = "float32", [TN_BF16] = "bfloat16", [TN_F16] = "float16"};
    const tn_config *config = &job->source->model->config;
    json_auto_t *json =
        family == TN_LLAMA
            ? json_pack("{s[s] ss ss}", "architectures", "LlamaForCausalLM", "model_type", "llama",
                        "hidden_act", "silu")
            : json_pack("{s[s] ss ss}", "architectures", "GPT2LMHeadModel", "model_type", "gpt2",
                        "activation_function", activation_name(config->activation));
    uint32_t begin = tn_vocab_special(job->source->vocab, TN_BEGIN_TEXT);
    if (begin == TN_NO_TOKEN)
        begin = tn_vocab_special(job->source->vocab, TN_END_OF_TEXT);
    TN_TRY(put_settings(json, family == TN_LLAMA ? llama_settings : gpt2_settings, config));
    TN_TRY(put(json, "bos_token_id", begin == TN_NO_TOKEN ? json_null() : json_integer(begin)));
    TN_TRY(put(json, "eos_token_id", stop_ids(job->source->vocab)));
    TN_TRY(put(json, "torch_dtype", json_string(dtypes[job->target->dtype])));
    TN_FREED char *dumped = json_dumps(json, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
    return dumped ? tn_buffer_print(text, "%s\n", dumped) : tn_fail_memory();
}
