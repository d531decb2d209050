/* Writing a Hugging Face folder, of a model or of a PEFT adapter. No file is put in place until all
 * have been written. */
#include "checkpoint/hugging_face.h"

#include "base/memory.h"
#include "checkpoint/adapter.h"
#include "tokenizer/files.h"

#include <dirent.h>
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    WEIGHTS,
    TOKENIZER,
    TOKENIZER_CONFIG,
    GENERATION_CONFIG,
    CONFIG,
    FILE_COUNT
};

static bool is_adapter(const conversion *job)
{
    return job->target->format == TN_FORMAT_PEFT;
}

static const char *file_name(const conversion *job, size_t which)
{
    static const char *const names[FILE_COUNT] = {"model.safetensors", "tokenizer.json",
                                                  "tokenizer_config.json", "generation_config.json",
                                                  "config.json"};
    static const char *const adapter_names[FILE_COUNT] = {
        [WEIGHTS] = PEFT_WEIGHTS, [CONFIG] = PEFT_CONFIG};
    return is_adapter(job) && adapter_names[which] ? adapter_names[which] : names[which];
}

static int is_foreign(const conversion *job, const struct dirent *entry)
{
    for (size_t i = 0; i < FILE_COUNT; i++) {
        size_t size = strlen(file_name(job, i));
        const char *rest = entry->d_name + size;
        if (strncmp(entry->d_name, file_name(job, i), size) == 0 &&
            (*rest == '\0' || strcmp(rest, ".partial") == 0))
            return false;
    }
    return entry->d_name[0] != '.' && strcmp(entry->d_name, "README.md") != 0;
}

/* transformers would mix another model's leftovers, such as its chat template, with ours. */
static tn_status refuse_foreign_files(const conversion *job)
{
    const char *folder = job->target->path;
    DIR *listing = opendir(folder);
    if (!listing)
        return tn_fail_errno("%s", folder);
    const struct dirent *entry = readdir(listing);
    while (entry && !is_foreign(job, entry))
        entry = readdir(listing);
    tn_status status = entry ? tn_fail(TN_ERROR_DATA, "%s: already holds '%s'; name a new folder",
                                       folder, entry->d_name)
                             : TN_OK;
    closedir(listing);
    return status;
}

tn_status hugging_face_write_header(const slice_list *list, tn_dtype dtype, tn_output *output)
{
    TN_SCOPED(tn_header) header = {0};
    TN_SCOPED(tn_buffer) bytes = {0};
    TN_TRY(tn_header_add_text(&header, "format", "pt"));
    for (size_t i = 0; i < list->count; i++)
        TN_TRY(tn_header_add_tensor(&header, list->slices[i].name, tn_safetensors_type_name(dtype),
                                    slice_shape(&list->slices[i])));
    TN_TRY(tn_header_encode(&header, &bytes));
    return tn_output_write(output, bytes.data, bytes.size);
}

static tn_status write_weights(const conversion *job, const model_family *family, tn_output *output)
{
    tn_dtype dtype = job->target->dtype;
    TN_SCOPED(slice_list) list = {0};
    TN_TRY(
        slices_of_model(job->source->model, family->hugging_face.tensors, TN_ROPE_HALVES, &list));
    TN_TRY(hugging_face_write_header(&list, dtype, output));
    for (size_t i = 0; i < list.count; i++)
        TN_TRY(write_slice(job, &list.slices[i], dtype, output, NULL));
    return TN_OK;
}

static tn_status write_one(const conversion *job, const model_family *family, size_t which,
                           tn_output **output)
{
    TN_FREED char *path = NULL;
    TN_SCOPED(tn_buffer) text = {0};
    TN_TRY(tn_format(&path, "%s/%s", job->target->path, file_name(job, which)));
    TN_TRY(tn_output_create(path, output));
    if (which == WEIGHTS)
        return is_adapter(job) ? peft_write_weights(job, *output)
                               : write_weights(job, family, *output);
    if (which == CONFIG && is_adapter(job))
        TN_TRY(peft_print_config(job->source, &text));
    else if (which == CONFIG)
        TN_TRY(hugging_face_print_config(job, family, &text));
    else if (which == GENERATION_CONFIG)
        TN_TRY(hugging_face_print_generation_config(job->source->vocab, &text));
    else if (which == TOKENIZER)
        TN_TRY(tn_vocab_json(job->source->vocab, &text));
    else
        TN_TRY(tn_vocab_config_json(job->source->vocab, job->source->model->config.context, &text));
    return tn_output_write(*output, text.data, text.size);
}

typedef struct output_set {
    tn_output *files[FILE_COUNT];
} output_set;

static void output_set_release(output_set *outputs)
{
    for (size_t i = 0; i < FILE_COUNT; i++)
        tn_output_free(outputs->files[i]);
}

static tn_status write_files(const conversion *job, const model_family *family)
{
    TN_SCOPED(output_set) outputs = {0};
    TN_TRY(refuse_foreign_files(job));
    for (size_t i = 0; i < FILE_COUNT; i++)
        TN_TRY(write_one(job, family, i, &outputs.files[i]));
    for (size_t i = 0; i < FILE_COUNT; i++)
        TN_TRY(tn_output_commit(outputs.files[i]));
    return TN_OK;
}

tn_status hugging_face_write(const conversion *job)
{
    const char *folder = job->target->path;
    const model_family *family;
    TN_TRY(family_of(&job->source->model->config, "transformers", &family));
    if (tn_dtype_is_quantized(job->target->dtype))
        return tn_fail(TN_ERROR_UNSUPPORTED, "transformers cannot express %s; use `dtype`",
                       tn_dtype_names[job->target->dtype]);
    bool is_new = mkdir(folder, 0777) == 0;
    if (!is_new && errno != EEXIST)
        return tn_fail_errno("%s: cannot create the folder", folder);
    tn_status status = write_files(job, family);
    if (status != TN_OK && is_new)
        rmdir(folder);
    return status;
}
