/* Writing a checkpoint, in one pass and a small, fixed amount of memory. */
#include "checkpoint/checkpoint.h"

#include "base/memory.h"
#include "checkpoint/checkpoint_layout.h"

enum {
    CHUNK = 1 << 18 /* elements fetched from the device at a time */
};

static tn_status describe_settings(const tn_checkpoint_contents *contents, tn_header *header)
{
    TN_TRY(tn_header_add_text(header, CHECKPOINT_VERSION_KEY, CHECKPOINT_VERSION));
    for (const tn_field *field = tn_config_fields; field->name; field++) {
        TN_SCOPED(tn_buffer) value = {0};
        TN_TRY(tn_field_print(field, &contents->model->config, &value));
        TN_TRY(tn_header_add_text(header, checkpoint_join(CHECKPOINT_MODEL, field->name).text,
                                  value.data));
    }
    for (size_t i = 0; i < contents->note_count; i++) {
        const tn_note *note = &contents->notes[i];
        TN_TRY(tn_header_add_text(header, checkpoint_join(CHECKPOINT_NOTE, note->key).text,
                                  note->value));
    }
    return TN_OK;
}

static tn_status describe_parameters(const tn_model *model, const char *state, tn_dtype dtype,
                                     tn_header *header)
{
    for (size_t i = 0; i < model->parameter_count; i++) {
        const tn_parameter *parameter = &model->parameters[i];
        tn_dtype type = checkpoint_type(model, parameter, dtype);
        TN_TRY(tn_header_add_tensor(header, checkpoint_join(state, parameter->name).text,
                                    tn_safetensors_type_name(type),
                                    checkpoint_shape(parameter, type)));
    }
    return TN_OK;
}

static tn_status describe(const tn_checkpoint_contents *contents, tn_buffer *bytes)
{
    TN_SCOPED(tn_header) header = {0};
    TN_TRY(describe_settings(contents, &header));
    TN_TRY(describe_parameters(contents->model, NULL, contents->writer.dtype, &header));
    for (size_t i = 0; i < contents->state_count; i++)
        TN_TRY(describe_parameters(contents->model, contents->states[i].name, TN_F32, &header));
    TN_TRY(tn_header_add_tensor(&header, CHECKPOINT_TOKENIZER, "U8",
                                (tn_shape){1, {tn_vocab_blob(contents->vocab).size}}));
    size_t checksum_count = (1 + contents->state_count) * contents->model->parameter_count + 2;
    TN_TRY(tn_header_add_tensor(&header, CHECKPOINT_CHECKSUMS, "U8",
                                (tn_shape){1, {checksum_count * sizeof(uint32_t)}}));
    return tn_header_encode(&header, bytes);
}

static tn_status write_bytes(tn_output *output, tn_span bytes, tn_buffer *checksums)
{
    uint32_t crc = tn_crc32(0, bytes.data, bytes.size);
    TN_TRY(tn_output_write(output, bytes.data, bytes.size));
    return tn_buffer_append(checksums, &crc, sizeof crc);
}

typedef struct flat_buffer {
    tn_device *device;
    const float *values;
} flat_buffer;

static tn_status write_from_device(const void *state, const tn_parameter *parameter, tn_dtype dtype,
                                   tn_output *output, uint32_t *crc)
{
    const flat_buffer *flat = state;
    size_t count = tn_parameter_size(parameter);
    TN_FREED float *chunk = NULL;
    TN_TRY(TN_ALLOC(chunk, tn_min(count, CHUNK)));
    for (size_t done = 0; done < count; done += CHUNK) {
        size_t bytes = tn_dtype_bytes(dtype, tn_min(count - done, CHUNK));
        const float *from = flat->values + parameter->offset + done;
        TN_TRY(flat->device->backend->download(flat->device, chunk, from, bytes));
        TN_TRY(tn_output_write(output, chunk, bytes));
        *crc = tn_crc32(*crc, chunk, bytes);
    }
    return TN_OK;
}

static tn_status write_parameters(tn_output *output, const tn_model *model, tn_weight_writer writer,
                                  tn_buffer *checksums)
{
    for (size_t i = 0; i < model->parameter_count; i++) {
        const tn_parameter *parameter = &model->parameters[i];
        uint32_t crc = 0;
        TN_TRY(writer.write(writer.state, parameter,
                            checkpoint_type(model, parameter, writer.dtype), output, &crc));
        TN_TRY(tn_buffer_append(checksums, &crc, sizeof crc));
    }
    return TN_OK;
}

static tn_status write_flat(tn_output *output, const tn_model *model, const float *values,
                            tn_buffer *checksums)
{
    flat_buffer flat = {model->device, values};
    return write_parameters(output, model, (tn_weight_writer){TN_F32, write_from_device, &flat},
                            checksums);
}

tn_status tn_checkpoint_save(const char *path, const tn_checkpoint_contents *contents)
{
    const tn_model *model = contents->model;
    TN_SCOPED(tn_buffer) header = {0};
    TN_SCOPED(tn_buffer) checksums = {0};
    TN_OWNED(tn_output) *output = NULL;
    TN_TRY(describe(contents, &header));
    TN_TRY(tn_output_create(path, &output));
    TN_TRY(write_bytes(output, tn_buffer_span(&header), &checksums));
    TN_TRY(contents->writer.write ? write_parameters(output, model, contents->writer, &checksums)
                                  : write_flat(output, model, model->weights, &checksums));
    for (size_t i = 0; i < contents->state_count; i++) {
        if (contents->fetch_state)
            TN_TRY(contents->fetch_state(contents->context, i));
        TN_TRY(write_flat(output, model, contents->states[i].values, &checksums));
    }
    TN_TRY(write_bytes(output, tn_vocab_blob(contents->vocab), &checksums));
    TN_TRY(tn_output_write(output, checksums.data, checksums.size));
    return tn_output_commit(output);
}
