/* PEFT's adapter folders: adapter_config.json and adapter_model.safetensors, read and written.
 *
 * The tensors say which projections have a pair, so target_modules and its patterns are not read.
 */
#include "checkpoint/adapter.h"

#include "base/memory.h"
#include "base/text_file.h"
#include "checkpoint/hugging_face.h"
#include "tokenizer/files.h"

#include <math.h>

/* A folder that also holds a whole model is taken as that. */
bool peft_recognises(const char *folder)
{
    return source_folder_has(folder, PEFT_CONFIG) && !source_folder_has(folder, "config.json");
}

static bool is_in_use(const tn_json *value)
{
    if (json_is_object(value) || json_is_array(value))
        return json_member_count(value) + json_array_size(value) > 0;
    return value && !json_is_false(value) && !tn_span_equal(json_span(value), tn_span_of("none"));
}

/* The variants that compute something else, and the initializations that alter the base. */
static tn_status refuse_variants(const tn_json *json)
{
    static const char *const keys[] = {"use_dora",
                                       "use_qalora",
                                       "use_bdlora",
                                       "bias",
                                       "lora_bias",
                                       "modules_to_save",
                                       "trainable_token_indices",
                                       "target_parameters",
                                       "rank_pattern",
                                       "alpha_pattern",
                                       "layer_replication",
                                       "alora_invocation_tokens",
                                       "arrow_config",
                                       "kasa_config",
                                       "monteclora_config"};
    static const char INIT[] = "init_lora_weights";
    if (!json_says(json, "peft_type", "LORA"))
        return tn_fail(TN_ERROR_UNSUPPORTED, "its peft_type is '%.40s', and only LORA is read",
                       json_span_at(json, "peft_type").data);
    const char *key = NULL;
    for (size_t i = 0; i < TN_COUNT(keys); i++)
        key = is_in_use(json_at(json, keys[i])) ? keys[i] : key;
    if (json_is_string(json_at(json, INIT)) && !json_says(json, INIT, "gaussian") &&
        !json_says(json, INIT, "eva") && !json_says(json, INIT, "orthogonal"))
        key = INIT;
    if (key)
        return tn_fail(TN_ERROR_UNSUPPORTED,
                       "its '%s' is not implemented; merge it with PEFT's merge_and_unload", key);
    return TN_OK;
}

/* rsLoRA divides alpha by the root of the rank. */
static tn_status read_config(const tn_json *json, tn_lora_config *lora)
{
    TN_TRY(refuse_variants(json));
    int64_t rank = json_integer_value(json_at(json, "r"));
    double alpha = json_number_value(json_at(json, "lora_alpha"));
    if (rank < 1 || rank > TN_LORA_RANK_LIMIT)
        return tn_fail(TN_ERROR_DATA, "'r' must be a whole number from 1 to %d",
                       TN_LORA_RANK_LIMIT);
    alpha *= json_true_at(json, "use_rslora") ? sqrt((double)rank) : 1;
    if (!(alpha >= TN_LEAST_LORA_ALPHA && alpha <= TN_LORA_ALPHA_LIMIT))
        return tn_fail(TN_ERROR_DATA, "'lora_alpha' must be a number from %g to %g",
                       TN_LEAST_LORA_ALPHA, TN_LORA_ALPHA_LIMIT);
    *lora = (tn_lora_config){(size_t)rank, alpha};
    return TN_OK;
}

static tn_status read_weights(const tn_safetensors *file, tn_adapter *adapter)
{
    TN_SCOPED(slice_list) list = {0};
    bool is_transposed;
    TN_TRY(lora_slices(adapter->model, &list, &is_transposed));
    for (const model_slice *slice = list.slices; slice < list.slices + list.count; slice++) {
        tn_matrix numbers;
        TN_TRY(tn_safetensors_numbers(file, slice->name, slice_shape(slice), &numbers));
        float *to = adapter->weights + slice->parameter->offset;
        size_t size = slice->columns, row_bytes = tn_dtype_bytes(numbers.dtype, size);
        for (size_t row = 0; row < slice->rows; row++)
            tn_convert(to + slice_parameter_row(&adapter->model->config, slice, row) * size, TN_F32,
                       (const char *)numbers.data + row * row_bytes, numbers.dtype, size);
    }
    for (size_t i = 0; list.count < file->count && i < file->count; i++) {
        size_t j = 0;
        while (j < list.count && strcmp(list.slices[j].name, file->tensors[i].name) != 0)
            j++;
        if (j == list.count)
            return tn_fail(
                TN_ERROR_UNSUPPORTED,
                "%s: tensor '%.100s' is no LoRA matrix of a projection in the base's blocks",
                file->path, file->tensors[i].name);
    }
    return tn_mapping_check(&file->file, file->path);
}

static tn_status attach(tn_source *source, const char *folder, tn_lora_config lora)
{
    TN_FREED char *path = NULL;
    TN_OWNED(tn_safetensors) *file = NULL;
    TN_OWNED(tn_vocab) *vocab = NULL;
    TN_SCOPED(tn_buffer) targets = {0};
    TN_TRY(tn_format(&path, "%s/" PEFT_WEIGHTS, folder));
    if (!tn_file_exists(path))
        return tn_fail(TN_ERROR_DATA,
                       "%s: has no adapter_model.safetensors; pickles such as adapter_model.bin "
                       "are never read, so save the adapter again with PEFT",
                       folder);
    TN_TRY(tn_safetensors_open(path, &file));
    TN_TRY_AT(tn_as_bad_data(lora_targets_in(file, source->model, &targets)), "%s", folder);
    if (targets.size == 0)
        return tn_fail(TN_ERROR_DATA, "%s: adapts none of the projections that %s has", path,
                       source->path);
    if (tn_vocab_files_are_in(folder))
        TN_TRY(tn_vocab_read_files(folder, &vocab));
    lora.targets = targets.data;
    TN_TRY(adapter_attach(source, folder, &lora, vocab));
    source->kind = "PEFT folder";
    return read_weights(file, source->adapter);
}

tn_status peft_open(const char *folder, const char *base, tn_source **result)
{
    TN_FREED char *path = NULL;
    TN_OWNED(tn_json) *json = NULL;
    TN_OWNED(tn_source) *source = NULL;
    tn_lora_config lora;
    TN_TRY(tn_format(&path, "%s/" PEFT_CONFIG, folder));
    TN_TRY(text_file_json(path, &json));
    TN_TRY_AT(read_config(json, &lora), "%s", path);
    const char *named = json_span_at(json, "base_model_name_or_path").data;
    if (!base && !tn_file_exists(named))
        return tn_fail(TN_ERROR_DATA,
                       "%s: is a LoRA adapter whose base, '%.300s', is no file or folder here; "
                       "say where that model is with `base`",
                       folder, named);
    TN_TRY(adapter_open_base(folder, base ? base : named, &source));
    TN_TRY(attach(source, folder, lora));
    *result = TN_TAKE(source);
    return TN_OK;
}

tn_status peft_print_config(const tn_source *source, tn_buffer *text)
{
    static const tn_field alpha = TN_REAL_FIELD("alpha", tn_lora_config, alpha, 0, INFINITY);
    const tn_adapter *adapter = source->adapter;
    TN_SCOPED(tn_buffer) json = {0};
    TN_SCOPED(slice_list) list = {0};
    TN_FREED char *base = NULL;
    bool is_transposed;
    TN_TRY(lora_slices(adapter->model, &list, &is_transposed));
    TN_TRY(tn_source_absolute_path(source, &base));
    TN_TRY(tn_json_print(&json, "{'peft_type': 'LORA', 'task_type': 'CAUSAL_LM', "
                                "'base_model_name_or_path': "));
    TN_TRY(tn_json_quote(&json, tn_span_of(base)));
    TN_TRY(tn_json_print(&json, ", 'r': %zu, 'lora_alpha': ", adapter->lora.rank));
    TN_TRY(tn_field_print(&alpha, &adapter->lora, &json));
    TN_TRY(tn_json_print(&json, ", 'target_modules': ["));
    for (const char *at = adapter->targets; at;) {
        const char *end = strchrnul(at, ',');
        TN_TRY(tn_json_quote(&json, (tn_span){at, (size_t)(end - at)}));
        TN_TRY(tn_json_print(&json, "%s", *end ? "," : "]"));
        at = *end ? end + 1 : NULL;
    }
    TN_TRY(tn_json_print(&json,
                         ", 'fan_in_fan_out': %s, 'bias': 'none', 'lora_dropout': 0.0, "
                         "'inference_mode': true}",
                         is_transposed ? "true" : "false"));
    return tn_json_indent(text, tn_buffer_span(&json));
}

tn_status peft_write_weights(const conversion *job, tn_output *output)
{
    const tn_adapter *adapter = job->source->adapter;
    tn_dtype dtype = job->target->dtype;
    TN_SCOPED(slice_list) list = {0};
    TN_SCOPED(tn_buffer) bytes = {0};
    bool is_transposed;
    TN_TRY(lora_slices(adapter->model, &list, &is_transposed));
    TN_TRY(hugging_face_write_header(&list, dtype, output));
    for (const model_slice *slice = list.slices; slice < list.slices + list.count; slice++) {
        const float *from = adapter->weights + slice->parameter->offset;
        size_t size = slice->columns, row_bytes = tn_dtype_bytes(dtype, size);
        TN_TRY(tn_buffer_reserve(&bytes, slice->rows * row_bytes));
        for (size_t row = 0; row < slice->rows; row++)
            tn_convert(bytes.data + row * row_bytes, dtype,
                       from + slice_parameter_row(&adapter->model->config, slice, row) * size,
                       TN_F32, size);
        TN_TRY(tn_output_write(output, bytes.data, slice->rows * row_bytes));
    }
    return TN_OK;
}
