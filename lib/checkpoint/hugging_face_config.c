/* Hugging Face's config.json, read and written by the keys of a model's family. */
#include "checkpoint/hugging_face.h"

#include "base/json.h"
#include "base/memory.h"

#include <fnmatch.h>

/* The first name of an activation is the one that is written. */
static const struct {
    const char *name;
    tn_activation activation;
} activations[] = {
    {"gelu_new", TN_GELU_TANH},  {"gelu_pytorch_tanh", TN_GELU_TANH},
    {"gelu_fast", TN_GELU_TANH}, {"gelu", TN_GELU_ERF},
    {"relu", TN_RELU},           {"relu2", TN_RELU_SQUARED},
    {"linear", TN_IDENTITY},
};

/* In any family these would change the arithmetic, or hand it to the folder's own code. */
static const family_constant common_constants[] = {
    {"quantization_config", "null"},
    {"auto_map", "null"},
    {"is_causal", "true"},
    {"use_bidirectional_attention", "false"},
    {"attn_logit_softcapping", "null"},
    {"final_logit_softcapping", "null"},
    {"attention_chunk_size", "null"},
    {"per_layer_config", "{}"},
    {"partial_rotary_factor", "1"},
    {0},
};

static const family_key linear_keys[] = {{"factor", "rope-linear-factor"}, {0}};
static const family_key llama3_keys[] = {
    {"factor", "rope-llama3-factor"},
    {"low_freq_factor", "rope-llama3-low"},
    {"high_freq_factor", "rope-llama3-high"},
    {"original_max_position_embeddings", "rope-llama3-context"},
    {0},
};

static tn_status refuse(const char *what, tn_span name)
{
    return tn_fail(TN_ERROR_UNSUPPORTED, "%s '%.60s' is not implemented", what, name.data);
}

static tn_status read_activation(const tn_json *json, const char *key, tn_config *config)
{
    for (size_t i = 0; i < TN_COUNT(activations); i++) {
        config->activation = activations[i].activation;
        if (json_says(json, key, activations[i].name))
            return TN_OK;
    }
    return refuse("the activation", json_span_at(json, key));
}

/* Whether null stands for our 0: no window, or the usual size. */
static bool is_nullable(const char *field)
{
    return fnmatch("@(window|kv-heads|head-size)", field, FNM_EXTMATCH) == 0;
}

/* A number or a flag is spelled in JSON as it is in our fields. What is absent keeps its value. */
static tn_status read_key(const tn_json *json, const family_key *key, tn_config *config)
{
    const tn_json *value = json_at(json, key->key);
    const tn_field *field = tn_config_field(key->field);
    if (!value && json_has(json, key->key) && is_nullable(key->field))
        *(size_t *)((char *)config + field->offset) = 0;
    if (!value)
        return TN_OK;
    if (strcmp(key->field, "activation") == 0)
        return read_activation(json, key->key, config);
    TN_SCOPED(tn_buffer) text = {0};
    TN_TRY(tn_json_write(&text, value, TN_JSON_SPACED));
    TN_TRY_AT(tn_as_bad_data(tn_field_parse(field, text.data, config)), "%s", key->key);
    return TN_OK;
}

/* Fails if a setting is present and is not what we compute. */
static tn_status require(const tn_json *json, const char *key, const char *json_text)
{
    TN_OWNED(tn_json) *expected = NULL;
    TN_TRY(tn_json_parse(tn_span_of(json_text), NULL, &expected));
    tn_json *value = json_at(json, key);
    bool is_same_number = json_is_number(value) && json_is_number(expected) &&
                          json_number_value(value) == json_number_value(expected);
    if (!value || is_same_number || json_object_equal(value, expected))
        return TN_OK;
    return tn_fail(TN_ERROR_UNSUPPORTED, "'%s' is not implemented, except as %s", key, json_text);
}

static tn_status require_all(const tn_json *json, const family_constant *constants)
{
    for (const family_constant *fixed = constants; fixed->key; fixed++)
        TN_TRY(require(json, fixed->key, fixed->json));
    return TN_OK;
}

static const char *rope_type(const tn_json *rope)
{
    const char *key = json_at(rope, "rope_type") ? "rope_type" : "type";
    return json_at(rope, key) ? json_span_at(rope, key).data : "default";
}

/* One set of RoPE's parameters: a base, for the field named, and a scaling. */
static tn_status read_rope_parameters(const tn_json *rope, const char *base, tn_config *config)
{
    const char *type = rope_type(rope);
    const family_key *keys = strcmp(type, "linear") == 0   ? linear_keys
                             : strcmp(type, "llama3") == 0 ? llama3_keys
                                                           : NULL;
    if (!keys && strcmp(type, "default") != 0)
        return refuse("the rope scaling", tn_span_of(type));
    TN_TRY(require(rope, "partial_rotary_factor", "1"));
    TN_TRY(require(rope, "full_attention", "null"));
    TN_TRY(require(rope, "sliding_attention", "null"));
    if (keys)
        config->rope_scaling =
            (tn_rope_scaling){.llama3.context = keys == llama3_keys ? config->context : 0};
    for (const family_key *key = keys; key && key->key; key++) {
        if (strstr(key->key, "factor") && !(json_number_value(json_at(rope, key->key)) > 0))
            return tn_fail(TN_ERROR_DATA, "the rope scaling '%s' needs a positive '%s'", type,
                           key->key);
        TN_TRY(read_key(rope, key, config));
    }
    return read_key(rope, &(family_key){"rope_theta", base}, config);
}

static tn_status read_rope_per_layer_type(const tn_json *json, tn_config *config)
{
    const tn_json *parameters = json_at(json, "rope_parameters");
    const tn_json *sliding = json_at(parameters, "sliding_attention");
    for (json_member member = json_members(parameters); json_next(&member);)
        if (member.value && !json_is_object(member.value))
            return refuse("rope_parameters with no layer type for", tn_span_of(member.key));
    if (strcmp(rope_type(sliding), "default") != 0)
        return refuse("for sliding_attention, the rope scaling", tn_span_of(rope_type(sliding)));
    TN_TRY(read_rope_parameters(sliding, "window-position-base", config));
    TN_TRY(read_rope_parameters(json_at(parameters, "full_attention"), "position-base", config));
    return read_rope_parameters(json_at(json, "rope_scaling"), "position-base", config);
}

/* transformers 4 wrote "rope_scaling". transformers 5 writes "rope_parameters", but the older key
 * prevails. */
static tn_status read_rope(const tn_json *json, const model_family *family, tn_config *config)
{
    const tn_json *rope = json_at(json, "rope_scaling");
    if (family->hugging_face.has_rope_per_layer_type)
        return read_rope_per_layer_type(json, config);
    if (json_member_count(rope) == 0)
        rope = json_at(json, "rope_parameters");
    TN_TRY(read_rope_parameters(rope, "position-base", config));
    if (config->rope_scaling.llama3.factor == 0)
        return TN_OK;
    return read_key(json, &(family_key){"original_max_position_embeddings", "rope-llama3-context"},
                    config);
}

tn_status hugging_face_read_config(const tn_json *json, const model_family **result,
                                   tn_config *config)
{
    TN_TRY(family_named(json_span_at(json, "model_type").data, result));
    const model_family *family = *result;
    TN_TRY(require_all(json, common_constants));
    TN_TRY(family_config(family, config));
    for (const family_key *key = family->hugging_face.keys; key->key; key++)
        TN_TRY(read_key(json, key, config));
    if (config->positions == TN_POSITIONS_ROPE)
        TN_TRY(read_rope(json, family, config));
    TN_TRY(hugging_face_read_layers(json, family, config));
    return require_all(json, family->hugging_face.constants);
}

static const char *activation_name(tn_activation activation)
{
    size_t i = 0;
    while (i + 1 < TN_COUNT(activations) && activations[i].activation != activation)
        i++;
    return activations[i].name;
}

/* Always with a point or an exponent, so that Python reads a float: 10000.0, 1e-5. */
static tn_status print_real(const tn_field *field, const tn_config *config, tn_buffer *json)
{
    TN_SCOPED(tn_buffer) text = {0};
    TN_TRY(tn_field_print(field, config, &text));
    const char *digits = text.data;
    int size = (int)strcspn(digits, "e");
    if (digits[size])
        return tn_buffer_print(json, "%.*se%ld", size, digits, strtol(digits + size + 1, NULL, 10));
    return tn_buffer_print(json, strchr(digits, '.') ? "%s" : "%s.0", digits);
}

static tn_status print_key(tn_buffer *json, const family_key *key, const tn_config *config)
{
    TN_TRY(tn_json_print(json, ",'%s':", key->key));
    if (strcmp(key->field, "activation") == 0)
        return tn_json_print(json, "'%s'", activation_name(config->activation));
    const tn_field *field = tn_config_field(key->field);
    if (field->type == TN_FIELD_REAL)
        return print_real(field, config, json);
    if (is_nullable(key->field) && *(const size_t *)((const char *)config + field->offset) == 0)
        return tn_json_print(json, "null");
    return tn_field_print(field, config, json);
}

static tn_status print_keys(tn_buffer *json, const family_key *keys, const tn_config *config)
{
    for (const family_key *key = keys; key->key; key++)
        if (family_writes_key(key, config))
            TN_TRY(print_key(json, key, config));
    return TN_OK;
}

/* In the spelling that both transformers 4 and 5 read. */
static tn_status print_rope_scaling(tn_buffer *json, const tn_config *config)
{
    bool is_llama3 = config->rope_scaling.llama3.factor > 0;
    if (!is_llama3 && config->rope_scaling.linear_factor == 0)
        return TN_OK;
    TN_TRY(
        tn_json_print(json, ",'rope_scaling':{'rope_type':'%s'", is_llama3 ? "llama3" : "linear"));
    TN_TRY(print_keys(json, is_llama3 ? llama3_keys : linear_keys, config));
    return tn_json_print(json, "}");
}

tn_status hugging_face_print_settings(const model_family *family, const tn_config *config,
                                      tn_buffer *json)
{
    TN_TRY(tn_json_print(json, "{'architectures':['%s'],'model_type':'%s'",
                         family->hugging_face.class_name, family->name));
    for (const family_constant *fixed = family->hugging_face.constants; fixed->key; fixed++)
        if (fixed->is_written)
            TN_TRY(tn_json_print(json, ",'%s':%s", fixed->key, fixed->json));
    TN_TRY(print_keys(json, family->hugging_face.keys, config));
    TN_TRY(print_rope_scaling(json, config));
    return hugging_face_print_layers(family, config, json);
}

/* null, one id, or a list of them. */
static tn_status print_ids(tn_buffer *json, const char *key, const uint32_t *ids, size_t count)
{
    TN_TRY(tn_json_print(json, ",'%s':%s", key, count == 0 ? "null" : count > 1 ? "[" : ""));
    for (size_t i = 0; i < count; i++)
        TN_TRY(tn_json_print(json, "%s%u", i > 0 ? "," : "", ids[i]));
    return count > 1 ? tn_json_print(json, "]") : TN_OK;
}

static tn_status print_token_ids(tn_buffer *json, const tn_vocab *vocab)
{
    uint32_t begin = tn_vocab_named(vocab, TN_BOS_TOKEN), pad = tn_vocab_named(vocab, TN_PAD_TOKEN);
    uint32_t stops[TN_STOP_TOKEN_LIMIT];
    if (begin == TN_NO_TOKEN)
        begin = tn_vocab_special(vocab, TN_END_OF_TEXT);
    TN_TRY(print_ids(json, "bos_token_id", &begin, begin != TN_NO_TOKEN));
    TN_TRY(print_ids(json, "eos_token_id", stops, tn_vocab_stop_tokens(vocab, stops)));
    return print_ids(json, "pad_token_id", &pad, pad != TN_NO_TOKEN);
}

tn_status hugging_face_print_generation_config(const tn_vocab *vocab, tn_buffer *text)
{
    TN_SCOPED(tn_buffer) json = {0};
    TN_TRY(tn_json_print(&json, "{'_from_model_config':true"));
    TN_TRY(print_token_ids(&json, vocab));
    TN_TRY(tn_json_print(&json, "}"));
    return tn_json_indent(text, tn_buffer_span(&json));
}

tn_status hugging_face_print_config(const conversion *job, const model_family *family,
                                    tn_buffer *text)
{
    static const char *const dtypes[] = {
        [TN_F32] = "float32", [TN_BF16] = "bfloat16", [TN_F16] = "float16"};
    const tn_config *config = &job->source->model->config;
    const tn_vocab *vocab = job->source->vocab;
    TN_SCOPED(tn_buffer) json = {0};
    TN_TRY(hugging_face_print_settings(family, config, &json));
    TN_TRY(print_token_ids(&json, vocab));
    TN_TRY(tn_json_print(&json, ",'torch_dtype':'%s'}", dtypes[job->target->dtype]));
    return tn_json_indent(text, tn_buffer_span(&json));
}
