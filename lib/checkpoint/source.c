/* Opening a model in any format, and choosing the writer. */
#include "checkpoint/source.h"

#include "base/memory.h"

tn_status source_add_file(tn_source *source, const char *path, tn_safetensors **file)
{
    TN_TRY(TN_RESERVE(source->files, source->file_capacity, source->file_count + 1));
    TN_TRY(tn_safetensors_open(path, file));
    source->files[source->file_count++] = *file;
    return TN_OK;
}

tn_status source_set_config(tn_source *source, const tn_config *config)
{
    return tn_as_bad_data(tn_model_create(config, &source->model));
}

/* A parameter's slices come in the order of their rows. */
void source_set_slice(tn_source *source, const model_slice *slice, tn_matrix numbers)
{
    tn_model *model = source->model;
    tn_row_block *block = model->parameters[slice->parameter - model->parameters].value.blocks;
    while (block->rows > 0)
        block++;
    *block = (tn_row_block){numbers, slice->rows};
    source->transposed |= slice->transposed;
}

tn_status source_check_files(const tn_source *source)
{
    for (; source; source = source->next) {
        TN_TRY(tn_mapping_check(&source->mapping, source->kind));
        for (size_t i = 0; i < source->file_count; i++)
            TN_TRY(tn_mapping_check(&source->files[i]->file, source->files[i]->path));
    }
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
    TN_TRY(tn_mapping_open(&source->mapping, path));
    tn_span bytes = {source->mapping.data, source->mapping.size};
    if (tn_span_starts_with(bytes, tn_span_of("GGUF")))
        return tn_fail(TN_ERROR_UNSUPPORTED,
                       "%s: GGUF is written, but not read; name the model that it was made from",
                       path);
    if (tn_span_starts_with(bytes, tn_span_of("PK\3\4")))
        return tn_fail(TN_ERROR_UNSUPPORTED,
                       "%s: a zip archive, as torch.save writes, and pickles are never read; for "
                       "nanoGPT's or Quadtrix's, use examples/pytorch/export.py",
                       path);
    if (!llmc_recognises(bytes)) {
        tn_mapping_release(&source->mapping);
        return native_open(source, path);
    }
    TN_TRY_AT(llmc_open(source), "%s", path);
    return TN_OK;
}

tn_status tn_source_open(const char *path, tn_source **result)
{
    TN_OWNED(tn_source) *source = NULL;
    TN_TRY(TN_ALLOC(source, 1));
    TN_TRY(recognise(source, path));
    TN_TRY_AT(check_vocab_fits(source, source->vocab), "%s", path);
    *result = TN_TAKE(source);
    return TN_OK;
}

void tn_source_free(tn_source *source)
{
    while (source) {
        for (size_t i = 0; i < source->file_count; i++)
            tn_safetensors_free(source->files[i]);
        free(source->files);
        tn_checkpoint_free(source->checkpoint);
        tn_mapping_release(&source->mapping);
        tn_vocab_free(source->vocab);
        tn_model_free(source->model);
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
    return source->vocab ? TN_OK : tn_vocab_parse(tn_vocab_blob(vocab), &source->vocab);
}

static tn_status check_same_config(const tn_config *first, const tn_config *other)
{
    for (const tn_field *field = tn_config_fields; field->name; field++) {
        if (tn_config_agree(field, first, other))
            continue;
        TN_SCOPED(tn_buffer) expected = {0};
        TN_SCOPED(tn_buffer) found = {0};
        TN_TRY(tn_field_print(field, first, &expected));
        TN_TRY(tn_field_print(field, other, &found));
        return tn_fail(TN_ERROR_DATA, "its %s is %s, but the first model's is %s", field->name,
                       found.data, expected.data);
    }
    return TN_OK;
}

tn_status tn_source_average_with(tn_source *source, const char *path)
{
    TN_OWNED(tn_source) *other = NULL;
    TN_TRY(tn_source_open(path, &other));
    TN_TRY_AT(check_same_config(&source->model->config, &other->model->config), "%s", path);
    if (other->vocab && source->vocab && !tn_vocab_equal(source->vocab, other->vocab))
        return tn_fail(TN_ERROR_DATA, "%s: its tokenizer is not the first model's", path);
    if (!source->vocab)
        source->vocab = TN_TAKE(other->vocab);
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
        [TN_FORMAT_NATIVE] = native_write,
        [TN_FORMAT_HUGGING_FACE] = hugging_face_write,
        [TN_FORMAT_GGUF] = gguf_write,
        [TN_FORMAT_LLMC] = llmc_write,
    };
    if (!source->vocab && target->format != TN_FORMAT_LLMC)
        return tn_fail(TN_ERROR_DATA, "this %s has no tokenizer; name one with `vocab`",
                       source->kind);
    TN_TRY(refuse_overwriting_folder(source, target->path));
    return writers[target->format](&(conversion){source, target});
}
