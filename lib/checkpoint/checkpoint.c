/* Reading a checkpoint. */
#include "checkpoint/checkpoint.h"

#include "base/memory.h"
#include "checkpoint/checkpoint_layout.h"

struct tn_checkpoint {
    tn_safetensors *file;
    tn_mapped_file mapped;
    tn_span checksums;
    tn_config config;
    checkpoint_adapter adapter;
    tn_vocab *vocab;
};

const tn_field checkpoint_adapter_fields[] = {
    TN_COUNT_FIELD("lora.rank", checkpoint_adapter, lora.rank, 1, TN_LORA_RANK_LIMIT),
    TN_REAL_FIELD("lora.alpha", checkpoint_adapter, lora.alpha, TN_LEAST_LORA_ALPHA,
                  TN_LORA_ALPHA_LIMIT),
    TN_TEXT_FIELD("lora.targets", checkpoint_adapter, lora.targets),
    TN_TEXT_FIELD("base.path", checkpoint_adapter, base.path),
    TN_COUNT_FIELD("base.digest", checkpoint_adapter, base.digest, 0, INFINITY),
    {0},
};

static bool matches_checksum(const tn_checkpoint *checkpoint, size_t index, tn_span bytes)
{
    return tn_crc32(0, bytes.data, bytes.size) ==
           tn_load_u32(checkpoint->checksums.data + index * sizeof(uint32_t));
}

static tn_status verify_tensor(const tn_checkpoint *checkpoint, const tn_stored_tensor *tensor)
{
    size_t index = (size_t)(tensor - checkpoint->file->tensors);
    if (!matches_checksum(checkpoint, 1 + index, tensor->bytes))
        return tn_fail(TN_ERROR_DATA, "damaged: tensor '%.100s' fails its checksum", tensor->name);
    return TN_OK;
}

static tn_status check_header(tn_checkpoint *checkpoint)
{
    const tn_safetensors *file = checkpoint->file;
    const char *version = tn_safetensors_text(file, CHECKPOINT_VERSION_KEY);
    if (!version)
        return tn_fail(TN_ERROR_DATA,
                       "a safetensors file, but not an lmpipe checkpoint; for a Hugging Face "
                       "model, name its folder");
    if (strcmp(version, CHECKPOINT_VERSION) != 0 && strcmp(version, CHECKPOINT_VERSION_2) != 0)
        return tn_fail(TN_ERROR_UNSUPPORTED,
                       "checkpoint format %.20s is newer than this program; upgrade lmpipe",
                       version);
    const tn_stored_tensor *checksums = tn_safetensors_find(file, CHECKPOINT_CHECKSUMS);
    if (!checksums || checksums != &file->tensors[file->count - 1] ||
        checksums->bytes.size != file->count * sizeof(uint32_t))
        return tn_fail(TN_ERROR_DATA, "damaged: its checksums are not where they should be");
    checkpoint->checksums = checksums->bytes;
    if (!matches_checksum(checkpoint, 0, file->header))
        return tn_fail(TN_ERROR_DATA, "damaged: the header fails its checksum");
    return TN_OK;
}

/* A setting that we do not know would change what the model computes, so it cannot be ignored. */
static tn_status refuse_unknown_settings(const tn_safetensors *file)
{
    const tn_span prefix = tn_span_of(CHECKPOINT_MODEL ".");
    for (json_member entry = json_members(json_at(file->json, "__metadata__"));
         json_next(&entry);) {
        const char *key = entry.key;
        if (tn_span_starts_with(tn_span_of(key), prefix) && !tn_config_field(key + prefix.size))
            return tn_fail(TN_ERROR_UNSUPPORTED, "unknown setting '%.100s'; upgrade lmpipe", key);
    }
    return TN_OK;
}

tn_status checkpoint_read_config(const tn_safetensors *file, tn_config *config)
{
    TN_TRY(refuse_unknown_settings(file));
    for (const tn_field *field = tn_config_fields; field->name; field++) {
        checkpoint_name key = checkpoint_join(CHECKPOINT_MODEL, field->name);
        const char *value = tn_safetensors_text(file, key.text);
        if (!value && field - tn_config_fields >= TN_REQUIRED_CONFIG_FIELDS)
            continue;
        if (!value)
            return tn_fail(TN_ERROR_DATA, "the setting '%s' is missing", key.text);
        TN_TRY_AT(tn_as_bad_data(tn_config_parse(field, value, config)), "%s", key.text);
    }
    return tn_as_bad_data(tn_config_complete(config));
}

static tn_status read_adapter(tn_checkpoint *checkpoint)
{
    const tn_safetensors *file = checkpoint->file;
    if (!tn_safetensors_text(file, checkpoint_adapter_fields[0].name))
        return TN_OK;
    for (const tn_field *field = checkpoint_adapter_fields; field->name; field++) {
        const char *value = tn_safetensors_text(file, field->name);
        if (!value)
            return tn_fail(TN_ERROR_DATA, "the setting '%s' is missing", field->name);
        TN_TRY_AT(tn_as_bad_data(tn_field_parse(field, value, &checkpoint->adapter)), "%s",
                  field->name);
    }
    return TN_OK;
}

static tn_status read_vocab(tn_checkpoint *checkpoint)
{
    const tn_stored_tensor *tensor = tn_safetensors_find(checkpoint->file, CHECKPOINT_TOKENIZER);
    if (!tensor)
        return tn_fail(TN_ERROR_DATA, "it has no tokenizer");
    TN_TRY(verify_tensor(checkpoint, tensor));
    TN_TRY(tn_vocab_parse(tensor->bytes, &checkpoint->vocab));
    if (tn_vocab_size(checkpoint->vocab) > checkpoint->config.vocabulary)
        return tn_fail(TN_ERROR_DATA, "its tokenizer has %zu tokens, but its model only %zu",
                       tn_vocab_size(checkpoint->vocab), checkpoint->config.vocabulary);
    return TN_OK;
}

/* A quantized matrix is stored as bytes, and the length of its rows tells the type. If none fits,
 * this is the first that the parameter could have had. */
static tn_dtype quantized_type(const tn_stored_tensor *tensor, const tn_parameter *parameter)
{
    tn_dtype found = TN_F32;
    for (tn_dtype dtype = 0; (int)dtype < TN_DTYPE_COUNT; dtype++)
        if (tn_dtype_is_quantized(dtype) && checkpoint_can_store(parameter, dtype) &&
            (found == TN_F32 ||
             tensor->shape.sizes[1] == tn_dtype_bytes(dtype, parameter->columns)))
            found = dtype;
    return found;
}

tn_status checkpoint_find(const tn_safetensors *file, const char *state,
                          const tn_parameter *parameter, tn_matrix *numbers)
{
    checkpoint_name name = checkpoint_join(state, parameter->name);
    const tn_stored_tensor *tensor = tn_safetensors_find(file, name.text);
    bool is_bytes = tensor && strcmp(tensor->type, "U8") == 0;
    tn_dtype dtype = is_bytes ? quantized_type(tensor, parameter) : TN_F32;
    tn_shape shape = checkpoint_shape(parameter, dtype);
    if (!is_bytes || dtype == TN_F32)
        return tn_safetensors_numbers(file, name.text, shape, numbers);
    *numbers = (tn_matrix){tensor->bytes.data, dtype};
    return tn_safetensors_expect_shape(file, tensor, shape);
}

/* Once the tensors match the configuration, it cannot ask for much more memory than the file's
 * size. */
static tn_status check_shapes(const tn_checkpoint *checkpoint)
{
    TN_OWNED(tn_model) *model = NULL;
    TN_TRY(tn_model_create(&checkpoint->config, &model));
    TN_TRY_AT(tn_as_bad_data(tn_model_adapt(model, &checkpoint->adapter.lora)), "%s",
              checkpoint->file->path);
    tn_matrix numbers;
    for (size_t i = checkpoint_first_parameter(model); i < model->parameter_count; i++)
        TN_TRY(checkpoint_find(checkpoint->file, NULL, &model->parameters[i], &numbers));
    return TN_OK;
}

tn_status checkpoint_adopt(tn_safetensors *opened, tn_checkpoint **result)
{
    TN_OWNED(tn_safetensors) *file = opened;
    TN_OWNED(tn_checkpoint) *checkpoint = NULL;
    const char *path = file->path;
    TN_TRY(TN_ALLOC(checkpoint, 1));
    checkpoint->mapped = (tn_mapped_file){&file->file, path};
    checkpoint->file = TN_TAKE(file);
    TN_TRY_AT(check_header(checkpoint), "%s", path);
    TN_TRY_AT(checkpoint_read_config(checkpoint->file, &checkpoint->config), "%s", path);
    TN_TRY_AT(read_adapter(checkpoint), "%s", path);
    TN_TRY_AT(read_vocab(checkpoint), "%s", path);
    TN_TRY(check_shapes(checkpoint));
    *result = TN_TAKE(checkpoint);
    return TN_OK;
}

tn_status tn_checkpoint_open(const char *path, tn_checkpoint **checkpoint)
{
    tn_safetensors *file;
    TN_TRY(tn_safetensors_open(path, &file));
    return checkpoint_adopt(file, checkpoint);
}

void tn_checkpoint_free(tn_checkpoint *checkpoint)
{
    if (!checkpoint)
        return;
    tn_vocab_free(checkpoint->vocab);
    tn_safetensors_free(checkpoint->file);
    free(checkpoint);
}

tn_status tn_checkpoint_verify(const tn_checkpoint *checkpoint)
{
    const tn_safetensors *file = checkpoint->file;
    for (size_t i = 0; i + 1 < file->count; i++)
        TN_TRY_AT(verify_tensor(checkpoint, &file->tensors[i]), "%s", file->path);
    return TN_OK;
}

const tn_safetensors *tn_checkpoint_file(const tn_checkpoint *checkpoint)
{
    return checkpoint->file;
}

const tn_config *tn_checkpoint_config(const tn_checkpoint *checkpoint)
{
    return &checkpoint->config;
}

const tn_lora_config *tn_checkpoint_lora(const tn_checkpoint *checkpoint)
{
    return &checkpoint->adapter.lora;
}

const tn_base_reference *tn_checkpoint_base(const tn_checkpoint *checkpoint)
{
    return &checkpoint->adapter.base;
}

const tn_vocab *tn_checkpoint_vocab(const tn_checkpoint *checkpoint)
{
    return checkpoint->vocab;
}

const char *tn_checkpoint_note(const tn_checkpoint *checkpoint, const char *key)
{
    return tn_safetensors_text(checkpoint->file, checkpoint_join(CHECKPOINT_NOTE, key).text);
}

tn_status tn_checkpoint_load_weights(const tn_checkpoint *checkpoint, tn_model *model)
{
    const tn_safetensors *file = checkpoint->file;
    TN_TRY(tn_mapping_check(&file->file, file->path));
    for (size_t i = checkpoint_first_parameter(model); i < model->parameter_count; i++) {
        tn_parameter *parameter = &model->parameters[i];
        tn_matrix numbers;
        TN_TRY(checkpoint_find(checkpoint->file, NULL, parameter, &numbers));
        TN_TRY(tn_model_set(model, parameter, tn_whole_value(parameter, numbers)));
        if (!parameter->trains && model->device->is_host) {
            model->files = &checkpoint->mapped;
            model->file_count = 1;
        }
    }
    return tn_mapping_check(&file->file, file->path);
}

tn_status tn_checkpoint_load_state(const tn_checkpoint *checkpoint, const tn_model *model,
                                   tn_state state)
{
    tn_device *device = model->device;
    for (size_t i = 0; i < model->parameter_count; i++) {
        const tn_parameter *parameter = &model->parameters[i];
        if (!tn_state_holds(&state, parameter))
            continue;
        tn_matrix numbers;
        TN_TRY(checkpoint_find(checkpoint->file, state.name, parameter, &numbers));
        if (numbers.dtype != TN_F32)
            return tn_fail(TN_ERROR_DATA, "%s: its '%s' tensors are not F32",
                           checkpoint->file->path, state.name);
        TN_TRY(device->backend->upload(device, tn_state_at(&state, parameter->offset), numbers.data,
                                       tn_parameter_size(parameter) * sizeof(float)));
    }
    return tn_mapping_check(&checkpoint->file->file, checkpoint->file->path);
}

tn_status tn_checkpoint_load_array(const tn_checkpoint *checkpoint, const char *name, float *values,
                                   size_t count)
{
    tn_matrix numbers;
    TN_TRY(tn_safetensors_numbers(checkpoint->file, name, (tn_shape){1, {count}}, &numbers));
    tn_convert(values, TN_F32, numbers.data, numbers.dtype, count);
    return tn_mapping_check(&checkpoint->file->file, checkpoint->file->path);
}
