/* Reading a Hugging Face folder: config.json, one safetensors file or several, and a tokenizer. */
#include "checkpoint/hugging_face.h"

#include "base/memory.h"
#include "base/text_file.h"
#include "checkpoint/advice.h"
#include "tokenizer/files.h"

#include <fnmatch.h>

static tn_status add_file(tn_source *source, const char *folder, const char *name)
{
    TN_FREED char *path = NULL;
    TN_TRY(tn_format(&path, "%s/%s", folder, name));
    for (size_t i = 0; i < source->file_count; i++)
        if (strcmp(source->files[i]->path, path) == 0)
            return TN_OK;
    tn_safetensors *file;
    return source_add_file(source, path, &file);
}

static tn_status add_indexed_files(tn_source *source, const char *folder)
{
    TN_FREED char *path = NULL;
    TN_OWNED(tn_json) *index = NULL;
    TN_TRY(tn_format(&path, "%s/model.safetensors.index.json", folder));
    TN_TRY(text_file_json(path, &index));
    for (json_member tensor = json_members(json_at(index, "weight_map")); json_next(&tensor);) {
        const char *name = json_string_value(tensor.value);
        if (!name || strchr(name, '/'))
            return tn_fail(TN_ERROR_DATA, "%s: '%.100s' is not in a file of this folder", path,
                           tensor.key);
        TN_TRY(add_file(source, folder, name));
    }
    return TN_OK;
}

static tn_status add_files(tn_source *source, const char *folder)
{
    if (source_folder_has(folder, "model.safetensors"))
        return add_file(source, folder, "model.safetensors");
    if (source_folder_has(folder, "model.safetensors.index.json"))
        return add_indexed_files(source, folder);
    TN_TRY(explain_missing_part(folder, PART_WEIGHTS));
    return tn_fail(TN_ERROR_DATA, "%s: has no model.safetensors", folder);
}

/* Wrappers put their own names before a model's. */
static const char *bare_name(const char *name)
{
    static const char *const wrappers[] = {"module.", "_orig_mod.", "transformer.", "model."};
    for (size_t i = 0; i < TN_COUNT(wrappers);) {
        bool matches = tn_span_starts_with(tn_span_of(name), tn_span_of(wrappers[i]));
        name += matches ? strlen(wrappers[i]) : 0;
        i = matches ? 0 : i + 1;
    }
    return name;
}

/* Masks and tables that older versions saved, and that are not learned. */
static bool is_buffer(const char *name)
{
    return fnmatch("*.@(attn.bias|attn.masked_bias|rotary_emb.inv_freq)", name, FNM_EXTMATCH) == 0;
}

/* Fills `unused` with each tensor's bare name, and its place: file << 32 | tensor. */
static tn_status list_tensors(const tn_source *source, tn_json *unused)
{
    for (size_t i = 0; i < source->file_count; i++) {
        const tn_safetensors *file = source->files[i];
        for (size_t j = 0; j < file->count; j++) {
            const char *name = bare_name(file->tensors[j].name);
            if (json_at(unused, name))
                return tn_fail(TN_ERROR_DATA, "%s: '%.100s' is there twice", file->path, name);
            if (!is_buffer(file->tensors[j].name))
                TN_TRY(tn_json_set(unused, name, json_object_new_uint64(i << 32 | j)));
        }
    }
    return TN_OK;
}

static const tn_safetensors *file_at(const tn_source *source, const tn_json *place)
{
    return source->files[json_integer_value(place) >> 32];
}

static const tn_stored_tensor *tensor_at(const tn_source *source, const tn_json *place)
{
    return &file_at(source, place)->tensors[json_integer_value(place) & UINT32_MAX];
}

/* A tied matrix may have been saved under either of its names, or both. If the two differ, the
 * model was not really tied, and transformers too keeps them apart. */
static tn_status settle_tying(const tn_source *source, const tensor_names *names, tn_json *unused,
                              tn_config *config)
{
    TN_FREED char *name = NULL;
    TN_FREED char *head_name = NULL;
    TN_TRY(tn_format(&name, "%s.weight", bare_name(names->tokens)));
    TN_TRY(tn_format(&head_name, "%s.weight", bare_name(names->head)));
    tn_json *tokens = json_at(unused, name);
    tn_json *head = json_at(unused, head_name);
    if (!config->tied || !head)
        return TN_OK;
    if (tokens)
        config->tied =
            tn_span_equal(tensor_at(source, tokens)->bytes, tensor_at(source, head)->bytes);
    else
        TN_TRY(tn_json_set(unused, name, json_object_get(head)));
    if (config->tied)
        json_object_object_del(unused, head_name);
    return TN_OK;
}

static tn_status find_slices(tn_source *source, const tensor_names *names, const char *folder,
                             tn_json *unused)
{
    TN_SCOPED(slice_list) list = {0};
    TN_TRY(slices_of_model(source->model, names, TN_ROPE_HALVES, &list));
    for (size_t i = 0; i < list.count; i++) {
        const model_slice *slice = &list.slices[i];
        const tn_json *place = json_at(unused, bare_name(slice->name));
        if (!place)
            return tn_fail(TN_ERROR_DATA, "%s: tensor '%s' is missing", folder, slice->name);
        tn_matrix numbers;
        TN_TRY(tn_safetensors_numbers(file_at(source, place), tensor_at(source, place)->name,
                                      slice_shape(slice), &numbers));
        source_set_slice(source, slice, numbers);
        json_object_object_del(unused, bare_name(slice->name));
    }
    json_member left = json_members(unused);
    if (json_next(&left))
        return tn_fail(TN_ERROR_UNSUPPORTED,
                       "%s: tensor '%.100s' has no place in the model that config.json describes",
                       folder, left.key);
    return TN_OK;
}

static tn_status read_config(const char *path, const model_family **family, tn_config *config)
{
    TN_OWNED(tn_json) *json = NULL;
    TN_TRY(text_file_json(path, &json));
    TN_TRY_AT(hugging_face_read_config(json, family, config), "%s", path);
    return TN_OK;
}

tn_status tn_source_check_config(const char *path)
{
    const model_family *family;
    tn_config config;
    return read_config(path, &family, &config);
}

tn_status hugging_face_open(tn_source *source, const char *folder)
{
    source->kind = "Hugging Face folder";
    if (!source_folder_has(folder, "config.json")) {
        TN_TRY(explain_missing_part(folder, PART_CONFIG));
        return tn_fail(TN_ERROR_DATA, "%s: has no config.json, so it is not a Hugging Face model",
                       folder);
    }
    TN_FREED char *path = NULL;
    TN_OWNED(tn_json) *unused = json_object_new_object();
    const model_family *family;
    tn_config config;
    TN_TRY(tn_format(&path, "%s/config.json", folder));
    TN_TRY(read_config(path, &family, &config));
    TN_TRY(add_files(source, folder));
    TN_TRY(list_tensors(source, unused));
    TN_TRY(settle_tying(source, family->hugging_face.tensors, unused, &config));
    TN_TRY_AT(source_set_config(source, &config), "%s", path);
    TN_TRY(find_slices(source, family->hugging_face.tensors, folder, unused));
    return tn_vocab_files_are_in(folder) ? tn_vocab_read_files(folder, &source->own_vocab) : TN_OK;
}
