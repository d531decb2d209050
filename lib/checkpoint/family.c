/* Finding a model's family: by its name, or by what the model computes. */
#include "checkpoint/family.h"

tn_status family_named(const char *name, const model_family **family)
{
    TN_SCOPED(tn_buffer) names = {0};
    for (const model_family *row = model_families; row->name; row++) {
        *family = row;
        if (strcmp(row->name, name) == 0)
            return TN_OK;
        const char *separator = row[1].name ? ", " : " and ";
        TN_TRY(tn_buffer_print(&names, "%s%s", names.size ? separator : "", row->name));
    }
    return tn_fail(TN_ERROR_UNSUPPORTED, "the model type is '%.60s'; only %s are read", name,
                   tn_buffer_span(&names).data);
}

tn_status family_config(const model_family *family, tn_config *config)
{
    *config = tn_config_of(family->architecture);
    for (const family_setting *setting = family->settings; setting->field; setting++)
        TN_TRY(tn_config_parse(tn_config_field(setting->field), setting->value, config));
    return TN_OK;
}

/* What the family makes of a model: the settings that it has keys for, and its own for the rest.
 * Dropout does not outlast training, a writer can reorder RoPE's channels, and a bias that the
 * model lacks can be written as zeros. */
static tn_status as_family(const model_family *family, const tn_config *config, tn_config *result)
{
    TN_TRY(family_config(family, result));
    result->kv_heads = config->heads;
    result->head_size = config->width % config->heads ? 0 : config->width / config->heads;
    for (const family_key *key = family->hugging_face.keys; key->key; key++) {
        const tn_field *field = tn_config_field(key->field);
        TN_SCOPED(tn_buffer) value = {0};
        TN_TRY(tn_field_print(field, config, &value));
        TN_TRY(tn_field_parse(field, value.data, result));
    }
    result->architecture = config->architecture;
    result->embedding_dropout = config->embedding_dropout;
    result->attention_dropout = config->attention_dropout;
    result->rope_pairing = config->rope_pairing;
    if (result->positions == TN_POSITIONS_LEARNED)
        result->position_base = config->position_base;
    if (family->all_biases_or_none)
        result->linear_bias = result->qkv_bias;
    if (family->hugging_face.tensors->always_biased) {
        result->norm_bias = config->norm_bias;
        result->qkv_bias = config->qkv_bias;
        result->linear_bias = config->linear_bias;
    }
    return TN_OK;
}

static tn_status refuse(const char *format, const model_family *nearest, const tn_config *config,
                        const tn_field *field)
{
    static const family_setting descriptions[] = {
        {"encoder", "an encoder and cross-attention, as encdec has"},
        {"post-norm", "norms after the residual sums"},
        {"head-bias", "a bias in the head, as quadtrix has"},
        {"linear-bias", "biases in only some of a block's layers"},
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

tn_status family_of(const tn_config *config, const char *format, const model_family **family)
{
    size_t fewest = SIZE_MAX;
    const tn_field *obstacle = NULL;
    *family = model_families;
    for (const model_family *row = model_families; row->name; row++) {
        tn_config expressed;
        TN_TRY(as_family(row, config, &expressed));
        size_t differences = 0;
        const tn_field *last = NULL; /* the later a field, the more it says of the structure */
        for (const tn_field *field = tn_config_fields; field->name; field++) {
            if (!tn_config_agree(field, config, &expressed)) {
                differences++;
                last = field;
            }
        }
        if (differences < fewest) {
            fewest = differences;
            obstacle = last;
            *family = row;
        }
    }
    return obstacle ? refuse(format, *family, config, obstacle) : TN_OK;
}
