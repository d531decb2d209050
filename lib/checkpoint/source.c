/* Opening a model in any format, and choosing the writer. */
#include "checkpoint/source.h"

#include "base/memory.h"
#include "checkpoint/adapter.h"
#include "checkpoint/advice.h"
#include "checkpoint/gguf_read.h"

#include <fnmatch.h>

const char *const tn_model_format_names[] = {"native", "hf", "gguf", "llmc", "peft", NULL};

tn_model_format tn_model_format_of_name(const char *path)
{
    return fnmatch("*.gguf", path, FNM_CASEFOLD) == 0 ? TN_FORMAT_GGUF : TN_FORMAT_NATIVE;
}

bool source_folder_has(const char *folder, const char *name)
{
    TN_FREED char *path = NULL;
    return tn_format(&path, "%s/%s", folder, name) == TN_OK && tn_name_exists(path);
}

tn_status source_add_file(tn_source *source, const char *path, tn_safetensors **file)
{
    TN_TRY(TN_RESERVE(source->files, source->file_capacity, source->file_count + 1));
    TN_TRY(tn_safetensors_open(path, file));
    source->files[source->file_count++] = *file;
    return TN_OK;
}

tn_status source_set_config(tn_source *source, const tn_config *config)
{
    TN_TRY(tn_as_bad_data(tn_model_create(config, &source->model)));
    return TN_ALLOC(source->widened, source->model->parameter_count);
}

/* A parameter's slices come in the order of their rows. */
void source_set_widened_slice(tn_source *source, const model_slice *slice, tn_matrix numbers,
                              const widened_type *type)
{
    size_t index = (size_t)(slice->parameter - source->model->parameters), block = 0;
    tn_row_block *blocks = source->model->parameters[index].value.blocks;
    while (blocks[block].rows > 0)
        block++;
    blocks[block] = (tn_row_block){numbers, slice->rows};
    source->widened[index][block] = type;
    source->transposed |= slice->transposed;
}

void source_set_slice(tn_source *source, const model_slice *slice, tn_matrix numbers)
{
    source_set_widened_slice(source, slice, numbers, NULL);
}

static tn_status list_mapped_files(tn_source *source)
{
    source->mapped_count = tn_max(source->file_count, 1);
    TN_TRY(TN_ALLOC(source->mapped, source->mapped_count));
    source->mapped[0] = (tn_mapped_file){&source->mapping, source->path};
    if (source->checkpoint)
        source->mapped[0].mapping = &tn_checkpoint_file(source->checkpoint)->file;
    for (size_t i = 0; i < source->file_count; i++)
        source->mapped[i] = (tn_mapped_file){&source->files[i]->file, source->files[i]->path};
    return TN_OK;
}

tn_status source_check_files(const tn_source *source)
{
    for (; source; source = source->next)
        TN_TRY(tn_check_mapped_files(source->mapped, source->mapped_count));
    return TN_OK;
}

static tn_status check_vocab_fits(const tn_source *source, const tn_vocab *vocab)
{
    size_t rows = source->model->config.vocabulary;
    if (vocab && tn_vocab_size(vocab) > rows)
        return tn_fail(TN_ERROR_DATA, "the tokenizer has %zu tokens, but the model only %zu",
                       tn_vocab_size(vocab), rows);
    return TN_OK;
}

static tn_status recognise(tn_source *source, const char *path)
{
    source->is_folder = tn_is_folder(path);
    if (source->is_folder)
        return hugging_face_open(source, path);
    TN_TRY(refuse_hub_name(path));
    TN_TRY(tn_mapping_open(&source->mapping, path));
    tn_span bytes = {source->mapping.data, source->mapping.size};
    if (tn_span_starts_with(bytes, tn_span_of("PK\3\4")))
        return tn_fail(TN_ERROR_UNSUPPORTED,
                       "%s: a zip archive, as torch.save writes, and pickles are never read; for "
                       "nanoGPT's or Quadtrix's, use examples/pytorch/export.py",
                       path);
    if (!gguf_recognises(bytes) && !llmc_recognises(bytes)) {
        tn_mapping_release(&source->mapping);
        return native_open(source, path);
    }
    TN_TRY_AT(gguf_recognises(bytes) ? gguf_open(source) : llmc_open(source), "%s", path);
    return TN_OK;
}

static tn_status open_alone(const char *path, tn_source **result)
{
    TN_OWNED(tn_source) *source = NULL;
    TN_TRY(TN_ALLOC(source, 1));
    TN_TRY(tn_format(&source->path, "%s", path));
    TN_TRY(recognise(source, path));
    TN_TRY(list_mapped_files(source));
    source->vocab =
        source->checkpoint ? tn_checkpoint_vocab(source->checkpoint) : source->own_vocab;
    TN_TRY_AT(check_vocab_fits(source, source->vocab), "%s", path);
    *result = TN_TAKE(source);
    return TN_OK;
}

static bool is_adapter_checkpoint(const tn_source *source)
{
    return source->checkpoint && tn_checkpoint_lora(source->checkpoint)->rank > 0;
}

tn_status source_open_base(const char *path, tn_source **result)
{
    TN_OWNED(tn_source) *source = NULL;
    if (!peft_recognises(path))
        TN_TRY(open_alone(path, &source));
    if (!source || is_adapter_checkpoint(source))
        return tn_fail(TN_ERROR_DATA, "%s: is itself a LoRA adapter", path);
    *result = TN_TAKE(source);
    return TN_OK;
}

static tn_status open_unverified(const char *path, const char *base, tn_source **result)
{
    if (peft_recognises(path))
        return peft_open(path, base, result);
    TN_OWNED(tn_source) *source = NULL;
    TN_TRY(open_alone(path, &source));
    if (is_adapter_checkpoint(source))
        return adapter_open_checkpoint(source->checkpoint, base, result);
    *result = TN_TAKE(source);
    return TN_OK;
}

tn_status tn_source_open(const char *path, const char *base, tn_source **result)
{
    TN_OWNED(tn_source) *source = NULL;
    TN_TRY(open_unverified(path, base, &source));
    TN_TRY(tn_source_verify(source));
    *result = TN_TAKE(source);
    return TN_OK;
}

tn_status tn_source_open_to_run(const char *path, const char *base, tn_source **result)
{
    TN_OWNED(tn_source) *source = NULL;
    TN_TRY(open_unverified(path, base, &source));
    if (!source->vocab && source->is_folder)
        TN_TRY(explain_missing_part(source->path, PART_TOKENIZER));
    if (!source->vocab)
        return tn_fail(TN_ERROR_DATA,
                       "%s: this %s has no tokenizer; add one with 'ckpt-convert -v'", path,
                       source->kind);
    *result = TN_TAKE(source);
    return TN_OK;
}

tn_status tn_source_verify(const tn_source *source)
{
    TN_TRY(source_check_files(source));
    return source->checkpoint ? tn_checkpoint_verify(source->checkpoint) : TN_OK;
}

size_t tn_source_bytes(const tn_source *source)
{
    size_t bytes = 0;
    for (size_t i = 0; i < source->mapped_count; i++)
        bytes += source->mapped[i].mapping->size;
    return bytes;
}

void tn_source_free(tn_source *source)
{
    while (source) {
        for (size_t i = 0; i < source->file_count; i++)
            tn_safetensors_free(source->files[i]);
        free(source->files);
        tn_checkpoint_free(source->checkpoint);
        tn_mapping_release(&source->mapping);
        free(source->mapped);
        for (size_t i = 0; i < source->copy_count; i++)
            free(source->copies[i]);
        free(source->copies);
        free(source->widened);
        free(source->path);
        tn_vocab_free(source->own_vocab);
        tn_model_free(source->model);
        adapter_free(source->adapter);
        tn_source *next = source->next;
        free(source);
        source = next;
    }
}

const char *tn_source_kind(const tn_source *source)
{
    return source->kind;
}

const tn_model *tn_source_model(const tn_source *source)
{
    return source->model;
}

const tn_vocab *tn_source_vocab(const tn_source *source)
{
    return source->vocab;
}

tn_dtype tn_source_type(const tn_source *source)
{
    const tn_model *model = source->model;
    size_t weights[TN_DTYPE_COUNT] = {0};
    tn_dtype commonest = TN_F32;
    for (size_t i = 0; i < model->parameter_count; i++) {
        const tn_parameter *parameter = &model->parameters[i];
        if (parameter->group == TN_GROUP_VECTOR || parameter == model->positions)
            continue;
        tn_dtype dtype = parameter->value.blocks[0].matrix.dtype;
        weights[dtype] += tn_parameter_size(parameter);
        if (weights[dtype] > weights[commonest])
            commonest = dtype;
    }
    return commonest;
}

tn_status tn_source_set_vocab(tn_source *source, const tn_vocab *vocab)
{
    if (source->vocab && !tn_vocab_equal(source->vocab, vocab))
        return tn_fail(TN_ERROR_DATA, "the model already has another tokenizer");
    TN_TRY(check_vocab_fits(source, vocab));
    if (source->vocab)
        return TN_OK;
    TN_TRY(tn_vocab_parse(tn_vocab_blob(vocab), &source->own_vocab));
    source->vocab = source->own_vocab;
    return TN_OK;
}

tn_status source_check_same_config(const tn_config *first, const tn_config *other,
                                   const char *whose)
{
    for (const tn_field *field = tn_config_fields; field->name; field++) {
        if (tn_config_agree(field, first, other))
            continue;
        TN_SCOPED(tn_buffer) expected = {0};
        TN_SCOPED(tn_buffer) found = {0};
        TN_TRY(tn_field_print(field, first, &expected));
        TN_TRY(tn_field_print(field, other, &found));
        return tn_fail(TN_ERROR_DATA, "its %s is %s, but %s is %s", field->name, found.data, whose,
                       expected.data);
    }
    return TN_OK;
}

tn_status tn_source_average_with(tn_source *source, const char *path, const char *base)
{
    TN_OWNED(tn_source) *other = NULL;
    TN_TRY(tn_source_open(path, base, &other));
    TN_TRY_AT(source_check_same_config(&source->model->config, &other->model->config,
                                       "the first model's"),
              "%s", path);
    if (other->vocab && source->vocab && !tn_vocab_equal(source->vocab, other->vocab))
        return tn_fail(TN_ERROR_DATA, "%s: its tokenizer is not the first model's", path);
    if (!source->vocab)
        source->vocab = other->vocab;
    other->next = source->next;
    source->next = TN_TAKE(other);
    return TN_OK;
}

/* Weights of another format in their place would leave a folder that nothing can load. */
static tn_status refuse_overwriting_folder(const tn_source *source, const char *path)
{
    for (; source; source = source->next)
        for (size_t i = 0; source->is_folder && i < source->file_count; i++)
            if (tn_is_same_file(source->files[i]->path, path))
                return tn_fail(TN_ERROR_DATA,
                               "%s: holds the weights of the %s being read; name another file",
                               path, source->kind);
    return TN_OK;
}

tn_status tn_source_write(const tn_source *source, const tn_target *target)
{
    static tn_status (*const writers[])(const conversion *) = {
        [TN_FORMAT_NATIVE] = native_write,     [TN_FORMAT_HUGGING_FACE] = hugging_face_write,
        [TN_FORMAT_GGUF] = gguf_write,         [TN_FORMAT_LLMC] = llmc_write,
        [TN_FORMAT_PEFT] = hugging_face_write,
    };
    if (!source->vocab && target->format != TN_FORMAT_LLMC)
        return tn_fail(TN_ERROR_DATA, "this %s has no tokenizer; name one with `vocab`",
                       source->kind);
    TN_TRY(adapter_check_target(source, target));
    TN_TRY(refuse_overwriting_folder(source, target->path));
    return writers[target->format](&(conversion){source, target});
}
