/* Writing GGUF, version 3, for llama.cpp:
 *
 *     "GGUF"  version:u32  tensor_count:u64  key_count:u64
 *     keys and values
 *     for each tensor: name, rank:u32, sizes:u64 (innermost first), type:u32, offset:u64
 *     the tensors, each starting at a multiple of 32 bytes */
#include "checkpoint/gguf.h"

#include "base/size.h"
#include "checkpoint/checkpoint_layout.h"
#include "checkpoint/source.h"

enum {
    VERSION = 3,
    KEY_COUNT_OFFSET = 16,
    ALIGNMENT = 32,
};

static void set_model(gguf_header *header, const tn_config *config, const model_family *family)
{
    const char *architecture = family->gguf.architecture;
    gguf_set_text(header, "general", "architecture", tn_span_of(architecture));
    for (const family_key *key = family->gguf.keys; key->key; key++) {
        if (!family_writes_key(key, config))
            continue;
        const tn_field *field = tn_config_field(key->field);
        const void *value = (const char *)config + field->offset;
        if (field->type == TN_FIELD_REAL)
            gguf_set_real(header, architecture, key->key, *(const double *)value);
        else
            gguf_set_count(header, architecture, key->key, *(const size_t *)value);
    }
}

static tn_dtype type_of(const conversion *job, const model_slice *slice)
{
    if (slice->is_vector)
        return TN_F32;
    return checkpoint_type(job->source->model, slice->parameter, job->target->dtype);
}

static size_t bytes_of(const conversion *job, const model_slice *slice)
{
    return tn_dtype_bytes(type_of(job, slice), slice->rows * slice->columns);
}

static void describe_tensors(gguf_header *header, const conversion *job, const slice_list *list)
{
    size_t offset = 0;
    for (size_t i = 0; i < list->count; i++) {
        const model_slice *slice = &list->slices[i];
        tn_shape shape = slice_shape(slice);
        gguf_put_string(header, tn_span_of(slice->name));
        gguf_put_u32(header, (uint32_t)shape.rank);
        for (size_t axis = shape.rank; axis-- > 0;)
            gguf_put_u64(header, shape.sizes[axis]);
        gguf_put_u32(header, tn_dtypes[type_of(job, slice)].gguf_type);
        gguf_put_u64(header, offset);
        offset += tn_round_up(bytes_of(job, slice), ALIGNMENT);
    }
}

static tn_status make_header(gguf_header *header, const conversion *job, const model_family *family,
                             const slice_list *list)
{
    const tn_config *config = &job->source->model->config;
    gguf_put_bytes(header, "GGUF", 4);
    gguf_put_u32(header, VERSION);
    gguf_put_u64(header, list->count);
    gguf_put_u64(header, 0);
    set_model(header, config, family);
    gguf_set_count(header, "general", "file_type", tn_dtypes[job->target->dtype].gguf_file_type);
    gguf_set_count(header, "general", "quantization_version", 2);
    TN_TRY(gguf_set_tokenizer(header, job->source->vocab, config->vocabulary));
    describe_tensors(header, job, list);
    TN_TRY(header->status);
    tn_store_u64(header->bytes.data + KEY_COUNT_OFFSET, header->key_count);
    return TN_OK;
}

static tn_status pad_after(tn_output *output, size_t bytes)
{
    static const char zeros[ALIGNMENT];
    return tn_output_write(output, zeros, tn_round_up(bytes, ALIGNMENT) - bytes);
}

tn_status gguf_write(const conversion *job)
{
    const tn_model *model = job->source->model;
    const model_family *family;
    TN_TRY(family_for_gguf(&model->config, &family));
    TN_SCOPED(slice_list) list = {0};
    TN_SCOPED(gguf_header) header = {0};
    TN_OWNED(tn_output) *output = NULL;
    TN_TRY(slices_of_model(model, family->gguf.tensors, family->gguf.rope_pairing, &list));
    TN_TRY(make_header(&header, job, family, &list));
    TN_TRY(tn_output_create(job->target->path, &output));
    TN_TRY(tn_output_write(output, header.bytes.data, header.bytes.size));
    TN_TRY(pad_after(output, header.bytes.size));
    for (size_t i = 0; i < list.count; i++) {
        TN_TRY(write_slice(job, &list.slices[i], type_of(job, &list.slices[i]), output, NULL));
        TN_TRY(pad_after(output, bytes_of(job, &list.slices[i])));
    }
    return tn_output_commit(output);
}
