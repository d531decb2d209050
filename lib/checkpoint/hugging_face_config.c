/* Hugging Face's config.json, read and written by the keys of a model's family. */
#include "checkpoint/hugging_face.h"

#include "base/json.h"
#include "base/memory.h"

#include <stdio.h>

/* The first name of an activation is the one that is written. */
static const struct {
    const char *name;
    tn_activation activation;
} activations[] = {
    {"gelu_new", TN_GELU_TANH},  {"gelu_pytorch_tanh", TN_GELU_TANH},
    {"gelu_fast", TN_GELU_TANH}, {"gelu", TN_GELU_ERF},
    {"relu", TN_RELU},           {"linear", TN_IDENTITY},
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

/* A number or a flag is spelled in JSON as it is in our fields. What is absent keeps its value. */
static tn_status read_key(const tn_json *json, const family_key *key, tn_config *config)
{
    const tn_json *value = json_at(json, key->key);
    if (!value)
        return TN_OK;
    if (strcmp(key->field, "activation") == 0)
        return read_activation(json, key->key, config);
    TN_SCOPED(tn_buffer) text = {0};
    TN_TRY(tn_json_write(&text, value, TN_JSON_SPACED));
    const tn_field *field = tn_config_field(key->field);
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

/* Older files have "rope_scaling", and newer ones "rope_parameters", which holds the base too. */
static tn_status read_rope(const tn_json *rope, tn_config *config)
{
    const char *key = json_at(rope, "rope_type") ? "rope_type" : "type";
    if (json_at(rope, key) && !json_says(rope, key, "default"))
        return refuse("the rope scaling", json_span_at(rope, key));
    TN_TRY(require(rope, "partial_rotary_factor", "1"));
    return read_key(rope, &(family_key){"rope_theta", "position-base"}, config);
}

tn_status hugging_face_read_config(const tn_json *json, const model_family **result,
                                   tn_config *config)
{
    TN_TRY(require(json, "quantization_config", "null"));
    TN_TRY(family_named(json_span_at(json, "model_type").data, result));
    const model_family *family = *result;
    TN_TRY(family_config(family, config));
    for (const family_key *key = family->hugging_face.keys; key->key; key++)
        TN_TRY(read_key(json, key, config));
    if (config->positions == TN_POSITIONS_ROPE) {
        TN_TRY(read_rope(json_at(json, "rope_parameters"), config));
        TN_TRY(read_rope(json_at(json, "rope_scaling"), config));
    }
    for (const family_constant *fixed = family->hugging_face.constants; fixed->key; fixed++)
        TN_TRY(require(json, fixed->key, fixed->json));
    if (family->all_biases_or_none && config->qkv_bias != config->linear_bias)
        return tn_fail(TN_ERROR_UNSUPPORTED,
                       "'attention_bias' and 'mlp_bias' are implemented only together");
    return TN_OK;
}

static const char *activation_name(tn_activation activation)
{
    size_t i = 0;
    while (i + 1 < TN_COUNT(activations) && activations[i].activation != activation)
        i++;
    return activations[i].name;
}

/* Always with a point or an exponent, so that Python reads a float: 10000.0, 1e-5. */
static tn_status print_real(tn_buffer *json, double value)
{
    char digits[32];
    snprintf(digits, sizeof digits, "%.15g", value);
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
        return print_real(json, *(const double *)((const char *)config + field->offset));
    return tn_field_print(field, config, json);
}

/* null, one id, or a list of them. */
static tn_status print_ids(tn_buffer *json, const char *key, const uint32_t *ids, size_t count)
{
    TN_TRY(tn_json_print(json, ",'%s':%s", key, count == 0 ? "null" : count > 1 ? "[" : ""));
    for (size_t i = 0; i < count; i++)
        TN_TRY(tn_json_print(json, "%s%u", i > 0 ? "," : "", ids[i]));
    return count > 1 ? tn_json_print(json, "]") : TN_OK;
}

tn_status hugging_face_print_config(const conversion *job, const model_family *family,
                                    tn_buffer *text)
{
    static const char *const dtypes[] = {
        [TN_F32] = "float32", [TN_BF16] = "bfloat16", [TN_F16] = "float16"};
    const tn_config *config = &job->source->model->config;
    const tn_vocab *vocab = job->source->vocab;
    TN_SCOPED(tn_buffer) json = {0};
    TN_TRY(tn_json_print(&json, "{'architectures':['%s'],'model_type':'%s'",
                         family->hugging_face.class_name, family->name));
    for (const family_constant *fixed = family->hugging_face.constants; fixed->key; fixed++)
        if (fixed->is_written)
            TN_TRY(tn_json_print(&json, ",'%s':%s", fixed->key, fixed->json));
    for (const family_key *key = family->hugging_face.keys; key->key; key++)
        if (!key->is_synonym)
            TN_TRY(print_key(&json, key, config));
    uint32_t begin = tn_vocab_special(vocab, TN_BEGIN_TEXT), stops[TN_STOP_TOKEN_LIMIT];
    if (begin == TN_NO_TOKEN)
        begin = tn_vocab_special(vocab, TN_END_OF_TEXT);
    TN_TRY(print_ids(&json, "bos_token_id", &begin, begin != TN_NO_TOKEN));
    TN_TRY(print_ids(&json, "eos_token_id", stops, tn_vocab_stop_tokens(vocab, stops)));
    TN_TRY(tn_json_print(&json, ",'torch_dtype':'%s'}", dtypes[job->target->dtype]));
    return tn_json_indent(text, tn_buffer_span(&json));
}
