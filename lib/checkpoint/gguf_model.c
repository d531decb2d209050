/* Reading a model from a GGUF file, by the keys and tensor names of its family. */
#include "checkpoint/source.h"

#include "base/memory.h"
#include "checkpoint/gguf_read.h"

#include <float.h>
#include <fnmatch.h>
#include <stdio.h>

typedef struct gguf_name {
    char text[128];
} gguf_name;

static gguf_name join(const char *first, const char *second)
{
    gguf_name name;
    snprintf(name.text, sizeof name.text, "%s.%s", first, second);
    return name;
}

static tn_status find_family(const gguf_file *file, const model_family **family)
{
    tn_span architecture = tn_span_of(""), kind = tn_span_of("model");
    size_t parts = 1;
    TN_TRY(gguf_get_text(file, "general.architecture", &architecture));
    TN_TRY(gguf_get_text(file, "general.type", &kind));
    TN_TRY(gguf_get_count(file, "split.count", &parts));
    if (parts > 1)
        return tn_fail(TN_ERROR_UNSUPPORTED,
                       "one of %zu parts of a model; join them with llama-gguf-split --merge",
                       parts);
    if (!tn_span_equal(kind, tn_span_of("model")))
        return tn_fail(TN_ERROR_UNSUPPORTED, "its general.type is '%.*s', not a model",
                       (int)tn_min(kind.size, 60), kind.data);
    if (file->tensor_count == 0)
        return tn_fail(TN_ERROR_DATA, "this GGUF file has no weights");
    return family_of_gguf_architecture(architecture, family);
}

/* In any family these would change the arithmetic, unless they have the value given. */
static tn_status refuse_other_arithmetic(const gguf_file *file, const char *architecture)
{
    static const struct {
        const char *key;
        double value;
    } constants[] = {
        {"expert_count", 0},
        {"attention.causal", 1},
        {"attention.max_alibi_bias", 0},
        {"attention.clamp_kqv", 0},
        {"attention.scale", 0},
        {"attn_logit_softcapping", 0},
        {"final_logit_softcapping", 0},
        {"rope.scale_linear", 1},
        {"rope.scaling.attn_factor", 1},
    };
    for (size_t i = 0; i < TN_COUNT(constants); i++) {
        gguf_name key = join(architecture, constants[i].key);
        double value = constants[i].value;
        TN_TRY(gguf_get_real(file, key.text, &value));
        if (value != constants[i].value)
            return tn_fail(TN_ERROR_UNSUPPORTED, "'%s' is not implemented, except as %g", key.text,
                           constants[i].value);
    }
    return TN_OK;
}

/* A real is an f32, so it is taken to be the shortest decimal that rounds to it: 1e-5. */
static tn_status parse_number(const tn_field *field, double value, tn_config *config)
{
    char digits[32];
    locale_t previous = tn_use_c_locale();
    for (int precision = field->type == TN_FIELD_REAL ? FLT_DIG : DBL_DECIMAL_DIG;; precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, value);
        if (precision >= FLT_DECIMAL_DIG || strtof(digits, NULL) == value)
            break;
    }
    tn_restore_locale(previous);
    return tn_as_bad_data(tn_field_parse(field, digits, config));
}

/* Several keys give the head size. If they differ, the model has partial RoPE or values of another
 * size. */
static tn_status read_keys(const gguf_file *file, const model_family *family, tn_config *config)
{
    for (const family_key *key = family->gguf.keys; key->key; key++) {
        gguf_name name = join(family->gguf.architecture, key->key);
        bool has_default = key->is_optional || fnmatch("@(kv-heads|head-size|position-base)",
                                                       key->field, FNM_EXTMATCH) == 0;
        if (!gguf_find_key(file, name.text)) {
            if (has_default)
                continue;
            return tn_fail(TN_ERROR_DATA, "the key '%s' is missing", name.text);
        }
        double value = 0;
        size_t head_size = config->head_size;
        TN_TRY(gguf_get_real(file, name.text, &value));
        TN_TRY_AT(parse_number(tn_config_field(key->field), value, config), "%s", name.text);
        if (head_size != 0 && config->head_size != head_size)
            return tn_fail(TN_ERROR_UNSUPPORTED,
                           "'%s' is not implemented, except as the head size, %zu", name.text,
                           head_size);
    }
    return TN_OK;
}

static tn_status read_rope_scaling(const gguf_file *file, const char *architecture,
                                   tn_config *config)
{
    tn_span type = tn_span_of("linear");
    TN_TRY(gguf_get_text(file, join(architecture, "rope.scaling.type").text, &type));
    if (tn_span_equal(type, tn_span_of("none")))
        config->rope_scaling.linear_factor = 0;
    else if (!tn_span_equal(type, tn_span_of("linear")))
        return tn_fail(TN_ERROR_UNSUPPORTED, "the rope scaling '%.*s' is not implemented",
                       (int)tn_min(type.size, 60), type.data);
    return TN_OK;
}

static const gguf_tensor *weight_of(const gguf_file *file, const char *layer)
{
    return layer ? gguf_find_tensor(file, join(layer, "weight").text) : NULL;
}

static bool has_bias(const gguf_file *file, const tensor_names *names, const char *layer)
{
    gguf_name name;
    snprintf(name.text, sizeof name.text, "%s.0.%s.bias", names->blocks, layer);
    return gguf_find_tensor(file, name.text) != NULL;
}

/* What only the tensors tell. */
static tn_status read_structure(const gguf_file *file, const model_family *family,
                                tn_config *config)
{
    const tensor_names *names = family->gguf.tensors;
    const gguf_tensor *tokens = weight_of(file, names->tokens);
    if (!tokens)
        return tn_fail(TN_ERROR_DATA, "tensor '%s.weight' is missing", names->tokens);
    TN_TRY_AT(parse_number(tn_config_field("vocabulary"), (double)tokens->shape.sizes[0], config),
              "the rows of '%s.weight'", names->tokens);
    config->tied = !weight_of(file, names->head);
    if (family->gguf.has_optional_biases) {
        config->qkv_bias = has_bias(file, names, names->qkv[0]);
        config->attention_out_bias = has_bias(file, names, names->attention_out);
        config->linear_bias = has_bias(file, names, names->mlp_out);
    }
    return TN_OK;
}

/* The tensor's numbers, once it is known that they are all in the file. */
static tn_status find_numbers(const gguf_tensor *tensor, const char *name, tn_shape shape,
                              tn_matrix *numbers, const widened_type **widened)
{
    TN_TRY(tn_expect_shape(name, tensor->shape, shape));
    TN_TRY_AT(gguf_find_type(tensor->type, &numbers->dtype, widened), "tensor '%s'", name);
    const tn_dtype_traits *own = &tn_dtypes[numbers->dtype];
    size_t block_size = *widened ? (*widened)->block_size : own->block_size;
    size_t block_bytes = *widened ? (*widened)->block_bytes : own->block_bytes;
    size_t columns = shape.rank == 2 ? shape.sizes[1] : 1;
    if (columns % block_size != 0)
        return tn_fail(TN_ERROR_DATA,
                       "tensor '%s' is quantized, but its rows are not whole blocks of %zu", name,
                       block_size);
    size_t bytes = tn_size_product(shape.sizes[0], columns / block_size * block_bytes);
    if (bytes > tensor->room.size)
        return tn_fail(TN_ERROR_DATA,
                       "truncated or damaged: tensor '%s' needs %zu bytes, but has %zu", name,
                       bytes, tensor->room.size);
    numbers->data = tensor->room.data;
    return TN_OK;
}

static tn_status finish_config(const gguf_file *file, const model_family *family, tn_config *config)
{
    const char *name = family->gguf.tensors->rope_divisors;
    const gguf_tensor *tensor = weight_of(file, name);
    if (!tensor)
        return family_gguf_finish(family, NULL, 0, config);
    TN_TRY(tn_as_bad_data(tn_config_complete(config)));
    size_t count = config->head_size / 2;
    tn_matrix numbers;
    const widened_type *widened;
    TN_FREED float *divisors = NULL;
    TN_TRY(find_numbers(tensor, name, (tn_shape){1, {count}}, &numbers, &widened));
    TN_TRY(TN_ALLOC(divisors, count));
    tn_convert(divisors, TN_F32, numbers.data, numbers.dtype, count);
    return family_gguf_finish(family, divisors, count, config);
}

static tn_status find_slices(tn_source *source, const gguf_file *file, const model_family *family)
{
    TN_SCOPED(slice_list) list = {0};
    TN_FREED bool *is_used = NULL;
    TN_TRY(slices_of_model(source->model, family->gguf.tensors, family->gguf.rope_pairing, &list));
    TN_TRY(TN_ALLOC(is_used, file->tensor_count));
    for (size_t i = 0; i < list.count; i++) {
        const model_slice *slice = &list.slices[i];
        const gguf_tensor *tensor = gguf_find_tensor(file, slice->name);
        if (!tensor)
            return tn_fail(TN_ERROR_DATA, "tensor '%s' is missing", slice->name);
        tn_matrix numbers;
        const widened_type *widened;
        TN_TRY(find_numbers(tensor, slice->name, slice_shape(slice), &numbers, &widened));
        if (slice->parameter)
            source_set_widened_slice(source, slice, numbers, widened);
        is_used[tensor - file->tensors] = true;
    }
    for (size_t i = 0; i < file->tensor_count; i++) {
        tn_span name = file->tensors[i].name;
        if (!is_used[i])
            return tn_fail(TN_ERROR_UNSUPPORTED, "tensor '%.*s' has no place in a %s model",
                           (int)tn_min(name.size, 100), name.data, family->gguf.architecture);
    }
    return TN_OK;
}

tn_status gguf_open(tn_source *source)
{
    source->kind = "GGUF file";
    TN_SCOPED(gguf_file) file = {0};
    const model_family *family = NULL;
    tn_config config;
    TN_TRY(gguf_parse((tn_span){source->mapping.data, source->mapping.size}, &file));
    TN_TRY(find_family(&file, &family));
    TN_TRY(refuse_other_arithmetic(&file, family->gguf.architecture));
    TN_TRY(family_gguf_defaults(family, &config));
    TN_TRY(read_keys(&file, family, &config));
    TN_TRY(read_rope_scaling(&file, family->gguf.architecture, &config));
    TN_TRY(read_structure(&file, family, &config));
    TN_TRY(finish_config(&file, family, &config));
    TN_TRY(source_set_config(source, &config));
    TN_TRY(find_slices(source, &file, family));
    if (!gguf_find_key(&file, "tokenizer.ggml.tokens"))
        return TN_OK;
    return gguf_get_tokenizer(&file, &source->own_vocab);
}
