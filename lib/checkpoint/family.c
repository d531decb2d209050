/* Finding a model's family: by its name, or by what the model computes.
 *
 * A family can express a model in a format if the settings, once written, read back the same. */
#include "checkpoint/family.h"

#include "base/size.h"
#include "checkpoint/hugging_face.h"
#include "model/positions.h"

static const char *name_in(const model_family *family, bool is_gguf)
{
    return is_gguf ? family->gguf.architecture : family->name;
}

static tn_status find_family(tn_span name, bool is_gguf, const model_family **family)
{
    TN_SCOPED(tn_buffer) names = {0};
    for (const model_family *row = model_families; row->name; row++) {
        *family = row;
        if (tn_span_equal(tn_span_of(name_in(row, is_gguf)), name))
            return TN_OK;
        const char *separator = row[1].name ? ", " : " and ";
        if (row == model_families || strcmp(name_in(row, is_gguf), name_in(row - 1, is_gguf)) != 0)
            TN_TRY(tn_buffer_print(&names, "%s%s", names.size ? separator : "",
                                   name_in(row, is_gguf)));
    }
    return tn_fail(TN_ERROR_UNSUPPORTED, "the %s is '%.*s'; only %s are read",
                   is_gguf ? "architecture" : "model type", (int)tn_min(name.size, 60), name.data,
                   tn_buffer_span(&names).data);
}

tn_status family_named(const char *name, const model_family **family)
{
    return find_family(tn_span_of(name), false, family);
}

tn_status family_of_gguf_architecture(tn_span name, const model_family **family)
{
    return find_family(name, true, family);
}

tn_status family_config(const model_family *family, tn_config *config)
{
    *config = tn_config_of(family->architecture);
    for (const family_setting *setting = family->settings; setting->field; setting++)
        TN_TRY(tn_config_parse(tn_config_field(setting->field), setting->value, config));
    return TN_OK;
}

bool family_writes_key(const family_key *key, const tn_config *config)
{
    static const tn_config zeros;
    return !key->is_synonym &&
           !(key->is_optional && tn_config_agree(tn_config_field(key->field), config, &zeros));
}

float family_rope_divisor(const tn_config *config, size_t pair)
{
    tn_position_table table = {
        .width = config->head_size, .base = config->position_base, .scaling = config->rope_scaling};
    return (float)tn_llama3_divisor(&table, pair);
}

/* What llama.cpp takes absent keys to mean. */
tn_status family_gguf_defaults(const model_family *family, tn_config *config)
{
    TN_TRY(family_config(family, config));
    config->kv_heads = config->head_size = config->window = 0;
    config->position_base = tn_config_of(family->architecture).position_base;
    config->rope_pairing = family->gguf.rope_pairing;
    config->norm_plus_one = family->gguf.tensors->norm_plus_one;
    return TN_OK;
}

/* llama.cpp's converter keeps only the divisors. The published models differ in the factor alone,
 * which is the divisor of the slowest pair. */
static tn_status match_rope_divisors(const float *divisors, size_t count, tn_config *config)
{
    tn_rope_scaling *scaling = &config->rope_scaling;
    bool matches = count == config->head_size / 2 && count > 0;
    if (matches && scaling->llama3.factor == 0)
        scaling->llama3 = (tn_llama3_scaling){divisors[count - 1], 1, 4, 8192};
    for (size_t i = 0; matches && i < count; i++)
        matches = fabsf(family_rope_divisor(config, i) / divisors[i] - 1) < 1e-4f;
    if (!matches || scaling->llama3.factor < 1 || scaling->llama3.factor > 1e6)
        return tn_fail(TN_ERROR_UNSUPPORTED,
                       "'rope_freqs' is implemented only as Llama 3's RoPE scaling");
    return TN_OK;
}

tn_status family_gguf_finish(const model_family *family, const float *divisors, size_t count,
                             tn_config *config)
{
    TN_TRY(tn_as_bad_data(tn_config_complete(config)));
    if (family->gguf.derive)
        family->gguf.derive(config);
    if (divisors)
        return match_rope_divisors(divisors, count, config);
    config->rope_scaling.llama3 = (tn_llama3_scaling){0};
    return TN_OK;
}

/* Takes from the model what no format has to keep. Dropout does not outlast training, a writer can
 * reorder RoPE's channels and shift a norm's weights, and a bias that the model lacks can be
 * written as zeros. */
static void forgive(const tensor_names *names, const tn_config *config, tn_config *result)
{
    result->architecture = config->architecture;
    result->embedding_dropout = config->embedding_dropout;
    result->attention_dropout = config->attention_dropout;
    result->rope_pairing = config->rope_pairing;
    result->norm_plus_one = config->norm_plus_one;
    if (result->positions == TN_POSITIONS_LEARNED)
        result->position_base = config->position_base;
    if (names->always_biased) {
        result->norm_bias = config->norm_bias;
        result->qkv_bias = config->qkv_bias;
        result->attention_out_bias = config->attention_out_bias;
        result->linear_bias = config->linear_bias;
    }
}

static tn_status through_hugging_face(const model_family *family, const tn_config *config,
                                      tn_config *result)
{
    TN_SCOPED(tn_buffer) text = {0};
    TN_OWNED(tn_json) *json = NULL;
    TN_TRY(hugging_face_print_settings(family, config, &text));
    TN_TRY(tn_json_print(&text, "}"));
    TN_TRY(tn_json_parse(tn_buffer_span(&text), NULL, &json));
    TN_TRY(hugging_face_read_config(json, &family, result));
    bool has_whole_heads = config->width % config->heads == 0;
    if (result->kv_heads == 0)
        result->kv_heads = config->heads;
    if (result->head_size == 0 || (family->hugging_face.needs_whole_heads && !has_whole_heads))
        result->head_size = has_whole_heads ? config->width / config->heads : 0;
    forgive(family->hugging_face.tensors, config, result);
    return TN_OK;
}

static tn_status through_gguf(const model_family *family, const tn_config *config,
                              tn_config *result)
{
    TN_TRY(family_gguf_defaults(family, result));
    for (const family_key *key = family->gguf.keys; key->key; key++) {
        const tn_field *field = tn_config_field(key->field);
        TN_SCOPED(tn_buffer) value = {0};
        TN_TRY(tn_field_print(field, config, &value));
        if (family_writes_key(key, config))
            TN_TRY(tn_field_parse(field, value.data, result));
    }
    result->vocabulary = config->vocabulary;
    result->tied = config->tied;
    if (family->gguf.has_optional_biases) {
        result->qkv_bias = config->qkv_bias;
        result->attention_out_bias = config->attention_out_bias;
        result->linear_bias = config->linear_bias;
    }
    TN_TRY(family_gguf_finish(family, NULL, 0, result));
    if (family->gguf.tensors->rope_divisors)
        result->rope_scaling.llama3 = config->rope_scaling.llama3;
    if (config->window >= config->context && config->window_position_base == 0) {
        result->window = config->window; /* it hides nothing */
        result->window_from = config->window_from;
        result->global_every = config->global_every;
    }
    forgive(family->gguf.tensors, config, result);
    return TN_OK;
}

static tn_status refuse(const char *format, const model_family *nearest, const tn_config *config,
                        const tn_field *field)
{
    static const family_setting descriptions[] = {
        {"encoder", "an encoder and cross-attention, as encdec has"},
        {"value-embeddings", "value embeddings, as speedrun has"},
        {"ngrams", "n-gram embeddings, as speedrun has"},
        {"post-norm", "norms after the residual sums"},
        {"head-bias", "a bias in the head, as quadtrix has"},
        {"head-size", "heads that do not add up to the width"},
    };
    for (size_t i = 0; i < TN_COUNT(descriptions); i++)
        if (strcmp(descriptions[i].field, field->name) == 0)
            return tn_fail(TN_ERROR_UNSUPPORTED, "%s cannot express %s", format,
                           descriptions[i].value);
    TN_SCOPED(tn_buffer) value = {0};
    TN_TRY(tn_field_print(field, config, &value));
    return tn_fail(TN_ERROR_UNSUPPORTED, "%s cannot express a %s with %s = %s", format,
                   nearest->name, field->name, value.data);
}

/* Returns how many fields differ. The last of them says the most about the model's structure. */
static size_t count_differences(const tn_config *one, const tn_config *other, const tn_field **last)
{
    size_t count = 0;
    *last = NULL;
    for (const tn_field *field = tn_config_fields; field->name; field++) {
        if (!tn_config_agree(field, one, other)) {
            count++;
            /* The gate comes and goes with the activation, which is what the user chose. */
            bool follows =
                one->activation != other->activation && strcmp(field->name, "gated") == 0;
            if (!*last || !follows)
                *last = field;
        }
    }
    return count;
}

tn_status family_expresses(const model_family *family, const tn_config *config, bool *result)
{
    tn_config expressed;
    const tn_field *last;
    TN_TRY(through_hugging_face(family, config, &expressed));
    *result = count_differences(config, &expressed, &last) == 0;
    return TN_OK;
}

tn_status family_of(const tn_config *config, const char *format, const model_family **family)
{
    size_t fewest = SIZE_MAX;
    const tn_field *obstacle = NULL;
    *family = model_families;
    for (const model_family *row = model_families; row->name; row++) {
        tn_config expressed;
        const tn_field *last;
        TN_TRY(through_hugging_face(row, config, &expressed));
        size_t differences = count_differences(config, &expressed, &last);
        if (differences < fewest) {
            fewest = differences;
            obstacle = last;
            *family = row;
        }
    }
    return obstacle ? refuse(format, *family, config, obstacle) : TN_OK;
}

tn_status family_for_gguf(const tn_config *config, const model_family **family)
{
    tn_config expressed;
    const tn_field *obstacle;
    TN_TRY(family_of(config, "GGUF", family));
    TN_TRY(through_gguf(*family, config, &expressed));
    if (count_differences(config, &expressed, &obstacle) == 0)
        return TN_OK;
    if (obstacle == tn_config_field("activation")) /* it has no key for that */
        return tn_fail(TN_ERROR_UNSUPPORTED, "GGUF cannot express a %s with any activation but %s",
                       (*family)->name, obstacle->choices[expressed.activation]);
    return refuse("GGUF", *family, config, obstacle);
}
