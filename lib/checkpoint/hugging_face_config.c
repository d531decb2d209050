/* Hugging Face's config.json, read and written by the keys of a model's family. */
#include "checkpoint/hugging_face.h"

#include "base/json.h"
#include "base/memory.h"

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

static tn_status read_activation(const json_t *json, const char *key, tn_config *config)
{
    for (size_t i = 0; i < TN_COUNT(activations); i++) {
        config->activation = activations[i].activation;
        if (json_says(json, key, activations[i].name))
            return TN_OK;
    }
    return refuse("the activation", json_span_at(json, key));
}

/* A number or a flag is spelled in JSON as it is in our fields. What is absent keeps its value. */
static tn_status read_key(const json_t *json, const family_key *key, tn_config *config)
{
    const json_t *value = json_object_get(json, key->key);
    if (json_is_absent(value))
        return TN_OK;
    if (strcmp(key->field, "activation") == 0)
        return read_activation(json, key->key, config);
    TN_FREED char *text = json_dumps(value, JSON_ENCODE_ANY);
    if (!text)
        return tn_fail_memory();
    const tn_field *field = tn_config_field(key->field);
    TN_TRY_AT(tn_as_bad_data(tn_field_parse(field, text, config)), "%s", key->key);
    return TN_OK;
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

/* Older files have "rope_scaling", and newer ones "rope_parameters", which holds the base too. */
static tn_status read_rope(const json_t *rope, tn_config *config)
{
    const char *key = json_object_get(rope, "rope_type") ? "rope_type" : "type";
    if (json_object_get(rope, key) && !json_says(rope, key, "default"))
        return refuse("the rope scaling", json_span_at(rope, key));
    TN_TRY(require(rope, "partial_rotary_factor", "1"));
    return read_key(rope, &(family_key){"rope_theta", "position-base"}, config);
}

tn_status hugging_face_read_config(const json_t *json, const model_family **result,
                                   tn_config *config)
{
    TN_TRY(require(json, "quantization_config", "null"));
    TN_TRY(family_named(json_span_at(json, "model_type").data, result));
    const model_family *family = *result;
    TN_TRY(family_config(family, config));
    for (const family_key *key = family->hugging_face.keys; key->key; key++)
        TN_TRY(read_key(json, key, config));
    if (config->positions == TN_POSITIONS_ROPE) {
        TN_TRY(read_rope(json_object_get(json, "rope_parameters"), config));
        TN_TRY(read_rope(json_object_get(json, "rope_scaling"), config));
    }
    for (const family_constant *fixed = family->hugging_face.constants; fixed->key; fixed++)
        TN_TRY(require(json, fixed->key, fixed->json));
    if (family->all_biases_or_none && config->qkv_bias != config->linear_bias)
        return tn_fail(TN_ERROR_UNSUPPORTED,
                       "'attention_bias' and 'mlp_bias' are implemented only together");
    return TN_OK;
}

static tn_status put(json_t *json, const char *key, json_t *value)
{
    return json_object_set_new(json, key, value) == 0 ? TN_OK : tn_fail_memory();
}

static const char *activation_name(tn_activation activation)
{
    size_t i = 0;
    while (i + 1 < TN_COUNT(activations) && activations[i].activation != activation)
        i++;
    return activations[i].name;
}

static tn_status put_key(json_t *json, const family_key *key, const tn_config *config)
{
    if (strcmp(key->field, "activation") == 0)
        return put(json, key->key, json_string(activation_name(config->activation)));
    const tn_field *field = tn_config_field(key->field);
    TN_SCOPED(tn_buffer) text = {0};
    TN_TRY(tn_field_print(field, config, &text));
    size_t flags = JSON_DECODE_ANY | (field->type == TN_FIELD_REAL ? JSON_DECODE_INT_AS_REAL : 0);
    return put(json, key->key, json_loads(text.data, flags, NULL));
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

tn_status hugging_face_print_config(const conversion *job, const model_family *family,
                                    tn_buffer *text)
{
    static const char *const dtypes[] = {
        [TN_F32] = "float32", [TN_BF16] = "bfloat16", [TN_F16] = "float16"};
    const tn_config *config = &job->source->model->config;
    json_auto_t *json = json_pack("{s[s] ss}", "architectures", family->hugging_face.class_name,
                                  "model_type", family->name);
    for (const family_constant *fixed = family->hugging_face.constants; fixed->key; fixed++)
        if (fixed->is_written)
            TN_TRY(put(json, fixed->key, json_loads(fixed->json, JSON_DECODE_ANY, NULL)));
    for (const family_key *key = family->hugging_face.keys; key->key; key++)
        if (!key->is_synonym)
            TN_TRY(put_key(json, key, config));
    uint32_t begin = tn_vocab_special(job->source->vocab, TN_BEGIN_TEXT);
    if (begin == TN_NO_TOKEN)
        begin = tn_vocab_special(job->source->vocab, TN_END_OF_TEXT);
    TN_TRY(put(json, "bos_token_id", begin == TN_NO_TOKEN ? json_null() : json_integer(begin)));
    TN_TRY(put(json, "eos_token_id", stop_ids(job->source->vocab)));
    TN_TRY(put(json, "torch_dtype", json_string(dtypes[job->target->dtype])));
    TN_FREED char *dumped = json_dumps(json, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
    return dumped ? tn_buffer_print(text, "%s\n", dumped) : tn_fail_memory();
}
