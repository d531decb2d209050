/* Our own checkpoints as a source and a target, and the PyTorch reference's exports.
 *
 * An export has a checkpoint's settings and parameters, but no tokenizer and no checksums. Its
 * metadata has "lmpipe.export", and "characters" if each id stands for a character of that text. */
#include "checkpoint/source.h"

#include "base/memory.h"
#include "base/utf8.h"
#include "checkpoint/checkpoint_layout.h"
#include "tokenizer/vocab_builder.h"

static tn_status find_parameters(tn_source *source, const tn_safetensors *file)
{
    for (size_t i = 0; i < source->model->parameter_count; i++) {
        model_slice slice = slice_of_whole(&source->model->parameters[i]);
        tn_matrix numbers;
        TN_TRY(checkpoint_find(file, NULL, slice.parameter, &numbers));
        source_set_slice(source, &slice, numbers);
    }
    return TN_OK;
}

/* The JSON parser has checked that the text is UTF-8. */
static tn_status vocab_of_characters(const char *text, tn_vocab **vocab)
{
    TN_SCOPED(tn_vocab_builder) builder = {.flags = TN_VOCAB_CHARACTERS};
    while (*text) {
        size_t size = 1;
        while (utf8_is_continuation(text[size]))
            size++;
        TN_TRY(tn_vocab_builder_add_token(&builder, (tn_span){text, size}, 0));
        text += size;
    }
    return tn_vocab_builder_finish(&builder, vocab);
}

static tn_status open_export(tn_source *source, const tn_safetensors *file, const char *version)
{
    source->kind = "PyTorch export";
    if (strcmp(version, "1") != 0)
        return tn_fail(TN_ERROR_UNSUPPORTED, "%s: a newer kind of export; upgrade lmpipe",
                       file->path);
    tn_config config = {0};
    TN_TRY_AT(checkpoint_read_config(file, &config), "%s", file->path);
    TN_TRY(source_set_config(source, &config));
    const char *characters = tn_safetensors_text(file, "characters");
    if (characters)
        TN_TRY_AT(vocab_of_characters(characters, &source->own_vocab), "%s", file->path);
    return find_parameters(source, file);
}

tn_status native_open(tn_source *source, const char *path)
{
    tn_safetensors *file;
    TN_TRY(source_add_file(source, path, &file));
    const char *export_version = tn_safetensors_text(file, "lmpipe.export");
    if (export_version)
        return open_export(source, file, export_version);
    source->kind = "checkpoint";
    TN_TRY(checkpoint_adopt(source->files[--source->file_count], &source->checkpoint));
    TN_TRY(source_set_config(source, tn_checkpoint_config(source->checkpoint)));
    return tn_checkpoint_lora(source->checkpoint)->rank > 0 ? TN_OK : find_parameters(source, file);
}

static tn_status write_parameter(const void *job, const tn_parameter *parameter, tn_dtype dtype,
                                 tn_output *output, uint32_t *crc)
{
    model_slice slice = slice_of_whole(parameter);
    return write_slice(job, &slice, dtype, output, crc);
}

tn_status native_write(const conversion *job)
{
    tn_checkpoint_contents contents = {job->source->model, job->source->vocab,
                                       .writer = {job->target->dtype, write_parameter, job}};
    return tn_checkpoint_save(job->target->path, &contents);
}
