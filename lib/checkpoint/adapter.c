/* LoRA adapters: finding and checking the base, loading the pairs, and merging them. */
#include "checkpoint/adapter.h"

#include "base/memory.h"
#include "checkpoint/checkpoint_layout.h"

#include <libgen.h>

void adapter_free(tn_adapter *adapter)
{
    if (!adapter)
        return;
    tn_model_free(adapter->model);
    free(adapter->weights);
    free(adapter->targets);
    free(adapter->path);
    free(adapter);
}

const tn_lora_config *tn_source_lora(const tn_source *source)
{
    static const tn_lora_config none;
    return source->adapter ? &source->adapter->lora : &none;
}

const tn_model *tn_source_adapted_model(const tn_source *source)
{
    return source->adapter ? source->adapter->model : source->model;
}

const char *tn_source_path(const tn_source *source)
{
    return source->path;
}

tn_status tn_source_expect_base(const tn_source *source, const char *base)
{
    if (base && !source->adapter)
        return tn_fail(TN_ERROR_ARGUMENT, "%s: is no LoRA adapter, so it takes no `base`",
                       source->path);
    return TN_OK;
}

/* An adapter changes most weights by less than a quantized type's step, so to round them again in
 * that type would undo much of it. */
tn_dtype tn_source_usual_type(const tn_source *source, tn_model_format format)
{
    tn_dtype dtype = tn_source_type(source);
    if (format == TN_FORMAT_PEFT)
        return TN_F32;
    return source->adapter && tn_dtype_is_quantized(dtype) ? TN_F16 : dtype;
}

tn_status adapter_check_target(const tn_source *source, const tn_target *target)
{
    if (target->format == TN_FORMAT_PEFT && (!source->adapter || source->next))
        return tn_fail(TN_ERROR_UNSUPPORTED,
                       "%s is no LoRA adapter, and PEFT's folders hold only those",
                       source->next ? "a mean of models" : source->path);
    tn_dtype own = tn_source_type(source);
    if (source->adapter && target->format != TN_FORMAT_PEFT && tn_dtype_is_quantized(own) &&
        own == target->dtype)
        tn_warn("the base is %s already, so rounding to that again undoes much of the adapter; "
                "a wider `dtype` keeps it",
                tn_dtype_names[own]);
    for (; source; source = source->next)
        if (source->adapter && tn_is_same_file(source->path, target->path))
            return tn_fail(TN_ERROR_DATA,
                           "%s: is the base of the adapter %s, which needs it; write elsewhere",
                           target->path, source->adapter->path);
    return TN_OK;
}

tn_status adapter_open_base(const char *path, const char *base, tn_source **source)
{
    TN_TRY_AT(source_open_base(base, source), "%s: its base", path);
    return TN_OK;
}

tn_status adapter_attach(tn_source *source, const char *path, const tn_lora_config *lora,
                         const tn_vocab *vocab)
{
    TN_TRY(TN_ALLOC(source->adapter, 1));
    tn_adapter *adapter = source->adapter;
    TN_TRY(tn_format(&adapter->path, "%s", path));
    TN_TRY(tn_format(&adapter->targets, "%s", lora->targets));
    adapter->lora = (tn_lora_config){lora->rank, lora->alpha, adapter->targets};
    TN_TRY(tn_model_create(&source->model->config, &adapter->model));
    TN_TRY_AT(tn_as_bad_data(tn_model_adapt(adapter->model, lora)), "%s", path);
    TN_TRY(TN_ALLOC(adapter->weights, adapter->model->flat_size));
    if (!vocab)
        return TN_OK;
    source->vocab = NULL;
    tn_vocab_free(TN_TAKE(source->own_vocab));
    TN_TRY_AT(tn_source_set_vocab(source, vocab), "%s", path);
    return TN_OK;
}

/* The recorded path starts from the file's folder: that of its name, or of what that links to. Or
 * it starts one above, since a run moves checkpoints into subfolders as they are. */
static tn_status find_base(const char *path, const char *recorded, char **found)
{
    TN_FREED char *named = NULL;
    TN_FREED char *real = realpath(path, NULL);
    TN_TRY(tn_format(&named, "%s", path));
    const char *folder = dirname(named), *real_folder = real ? dirname(real) : folder;
    const char *const starts[][2] = {{folder, ""}, {real_folder, ""}, {real_folder, "../"}};
    for (size_t i = 0; i < TN_COUNT(starts); i++) {
        TN_TRY(tn_format(found, "%s/%s%s", starts[i][0], starts[i][1], recorded));
        if (tn_file_exists(*found))
            return TN_OK;
        free(TN_TAKE(*found));
    }
    return tn_fail(TN_ERROR_DATA,
                   "%s: is a LoRA adapter whose base, %.300s from its folder, is not there; say "
                   "where that model is with `base`",
                   path, recorded);
}

static tn_status check_base(const tn_checkpoint *checkpoint, const tn_source *base)
{
    const char *path = tn_checkpoint_file(checkpoint)->path;
    if (tn_source_digest(base) != tn_checkpoint_base(checkpoint)->digest)
        return tn_fail(TN_ERROR_DATA,
                       "%s: is a LoRA adapter for other weights than %s has: that model has "
                       "changed, or is another; name the one that it was trained on with `base`",
                       path, base->path);
    TN_TRY_AT(source_check_same_config(tn_checkpoint_config(checkpoint), &base->model->config,
                                       "the adapter's"),
              "%s: its base: %s", path, base->path);
    return TN_OK;
}

tn_status adapter_open_checkpoint(const tn_checkpoint *checkpoint, const char *base,
                                  tn_source **result)
{
    const tn_safetensors *file = tn_checkpoint_file(checkpoint);
    TN_FREED char *found = NULL;
    TN_OWNED(tn_source) *source = NULL;
    TN_TRY(tn_checkpoint_verify(checkpoint));
    if (!base)
        TN_TRY(find_base(file->path, tn_checkpoint_base(checkpoint)->path, &found));
    TN_TRY(adapter_open_base(file->path, base ? base : found, &source));
    TN_TRY(check_base(checkpoint, source));
    TN_TRY(adapter_attach(source, file->path, tn_checkpoint_lora(checkpoint),
                          tn_checkpoint_vocab(checkpoint)));
    source->kind = "LoRA checkpoint";
    const tn_model *model = source->adapter->model;
    for (size_t i = model->base_count; i < model->parameter_count; i++) {
        const tn_parameter *parameter = &model->parameters[i];
        tn_matrix numbers;
        TN_TRY(checkpoint_find(file, NULL, parameter, &numbers));
        tn_convert(source->adapter->weights + parameter->offset, TN_F32, numbers.data,
                   numbers.dtype, tn_parameter_size(parameter));
    }
    TN_TRY(tn_mapping_check(&file->file, file->path));
    *result = TN_TAKE(source);
    return TN_OK;
}

void adapter_merge_row(const tn_adapter *adapter, size_t index, size_t row, float *values)
{
    const tn_lora_pairs *lora = &adapter->model->parameters[index].lora;
    for (size_t i = 0; i < lora->count; i++) {
        const tn_parameter *a = lora->pairs[i].a, *b = lora->pairs[i].b;
        size_t own_row = row - lora->pairs[i].first_row;
        for (size_t k = 0; own_row < b->rows && k < a->rows; k++) {
            const float *a_row = adapter->weights + a->offset + k * a->columns;
            float factor = lora->scale * adapter->weights[b->offset + own_row * b->columns + k];
#pragma omp simd
            for (size_t j = 0; j < a->columns; j++)
                values[j] += factor * a_row[j];
        }
    }
}

tn_status adapter_load_weights(const tn_adapter *adapter, tn_model *model)
{
    for (size_t i = model->base_count; i < model->parameter_count; i++) {
        tn_parameter *parameter = &model->parameters[i];
        tn_matrix numbers = {adapter->weights + adapter->model->parameters[i].offset, TN_F32};
        TN_TRY(tn_model_set(model, parameter, tn_whole_value(parameter, numbers)));
    }
    return TN_OK;
}

/* Both paths are absolute, and free of links, "." and "..". */
static tn_status relative_path(const char *folder, const char *to, tn_buffer *path)
{
    size_t shared = 0; /* the length of the folders that they have in common */
    for (size_t i = 0; folder[i] == to[i] || (!folder[i] && to[i] == '/'); i++) {
        shared = to[i] == '/' || !to[i] ? i : shared;
        if (!folder[i])
            break;
    }
    for (const char *at = folder + shared; *at; at++)
        if (at[0] == '/' && at[1])
            TN_TRY(tn_buffer_print(path, "../"));
    return tn_buffer_print(path, "%s", to[shared] ? to + shared + 1 : ".");
}

/* A file keeps its own name, since a link to it may be what its owner means to keep. */
tn_status tn_source_absolute_path(const tn_source *source, char **path)
{
    TN_FREED char *copy = NULL;
    TN_TRY(tn_format(&copy, "%s", source->path));
    const char *slash = strrchr(source->path, '/');
    TN_FREED char *folder = realpath(source->is_folder ? copy : dirname(copy), NULL);
    if (!folder)
        return tn_fail_errno("%s", source->path);
    if (source->is_folder)
        return tn_format(path, "%s", folder);
    return tn_format(path, "%s/%s", folder[1] ? folder : "", slash ? slash + 1 : source->path);
}

tn_status tn_source_path_from(const tn_source *source, const char *folder, tn_buffer *path)
{
    TN_FREED char *to = NULL;
    TN_FREED char *from = realpath(folder, NULL);
    if (!from)
        return tn_fail_errno("%s", folder);
    TN_TRY(tn_source_absolute_path(source, &to));
    return relative_path(from, to, path);
}
