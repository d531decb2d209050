/* Writing a checkpoint, in one pass and a small, fixed amount of memory. */
#include "checkpoint/checkpoint.h"

#include "base/memory.h"
#include "checkpoint/checkpoint_layout.h"

#include <fcntl.h>

enum {
    CHUNK = 1 << 18 /* elements fetched from the device at a time */
};

static tn_status describe_adapter(const tn_checkpoint_contents *contents, tn_header *header)
{
    const tn_model *model = contents->model;
    TN_SCOPED(tn_buffer) targets = {0};
    TN_TRY(tn_lora_targets(model, &targets));
    checkpoint_adapter adapter = {{model->lora.rank, model->lora.alpha, targets.data},
                                  contents->base};
    for (const tn_field *field = checkpoint_adapter_fields; field->name; field++) {
        TN_SCOPED(tn_buffer) value = {0};
        TN_TRY(tn_field_print(field, &adapter, &value));
        TN_TRY(tn_header_add_text(header, field->name, value.data));
    }
    return TN_OK;
}

static tn_status describe_settings(const tn_checkpoint_contents *contents, tn_header *header)
{
    bool is_adapter = contents->model->lora.rank > 0;
    bool has_gap = false;
    for (size_t i = 0; i < contents->state_count; i++)
        has_gap = has_gap || contents->states[i].gap.count > 0;
    TN_TRY(tn_header_add_text(header, CHECKPOINT_VERSION_KEY,
                              is_adapter || has_gap ? CHECKPOINT_VERSION_2 : CHECKPOINT_VERSION));
    if (is_adapter)
        TN_TRY(describe_adapter(contents, header));
    for (const tn_field *field = tn_config_fields; field->name; field++) {
        if (!tn_config_stores(field, &contents->model->config))
            continue;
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

/* A frozen parameter keeps its type, so that a resumed run computes the same. */
static tn_dtype stored_type(const tn_checkpoint_contents *contents, const tn_parameter *parameter)
{
    if (contents->writer.write)
        return checkpoint_type(contents->model, parameter, contents->writer.dtype);
    const tn_row_block *blocks = parameter->value.blocks;
    for (size_t i = 1; i < TN_ROW_BLOCKS; i++)
        if (blocks[i].rows > 0 && blocks[i].matrix.dtype != blocks[0].matrix.dtype)
            return TN_F32;
    return parameter->trains ? TN_F32 : blocks[0].matrix.dtype;
}

/* The weights, or if `state` is not NULL the parameters' ranges of that. */
static tn_status describe_parameters(const tn_checkpoint_contents *contents, const tn_state *state,
                                     tn_header *header, size_t *count)
{
    const tn_model *model = contents->model;
    for (size_t i = checkpoint_first_parameter(model); i < model->parameter_count; i++) {
        const tn_parameter *parameter = &model->parameters[i];
        if (state && !tn_state_holds(state, parameter))
            continue;
        tn_dtype type = stored_type(contents, parameter);
        TN_TRY(tn_header_add_tensor(
            header, checkpoint_join(state ? state->name : NULL, parameter->name).text,
            tn_safetensors_type_name(type), checkpoint_shape(parameter, type)));
        ++*count;
    }
    return TN_OK;
}

static tn_status describe(const tn_checkpoint_contents *contents, tn_buffer *bytes)
{
    TN_SCOPED(tn_header) header = {0};
    TN_TRY(describe_settings(contents, &header));
    size_t checksum_count = 2; /* the header's and the tokenizer's */
    TN_TRY(describe_parameters(contents, NULL, &header, &checksum_count));
    for (size_t i = 0; i < contents->state_count; i++)
        TN_TRY(describe_parameters(contents, &contents->states[i], &header, &checksum_count));
    tn_array array = contents->array;
    if (array.name) {
        TN_TRY(tn_header_add_tensor(&header, array.name, "F32", (tn_shape){1, {array.count}}));
        checksum_count++;
    }
    TN_TRY(tn_header_add_tensor(&header, CHECKPOINT_TOKENIZER, "U8",
                                (tn_shape){1, {tn_vocab_blob(contents->vocab).size}}));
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

static tn_status write_from_device(tn_device *device, tn_matrix from, size_t count, tn_dtype dtype,
                                   tn_output *output, uint32_t *crc)
{
    TN_FREED float *fetched = NULL;
    TN_FREED float *converted = NULL;
    TN_TRY(TN_ALLOC(fetched, tn_min(count, CHUNK)));
    TN_TRY(TN_ALLOC(converted, tn_min(count, CHUNK)));
    for (size_t done = 0; done < count; done += CHUNK) {
        size_t chunk = tn_min(count - done, CHUNK), bytes = tn_dtype_bytes(dtype, chunk);
        const char *start = (const char *)from.data + tn_dtype_bytes(from.dtype, done);
        TN_TRY(
            device->backend->download(device, fetched, start, tn_dtype_bytes(from.dtype, chunk)));
        if (dtype != from.dtype)
            tn_convert(converted, dtype, fetched, from.dtype, chunk);
        const float *stored = dtype == from.dtype ? fetched : converted;
        TN_TRY(tn_output_write(output, stored, bytes));
        *crc = tn_crc32(*crc, stored, bytes);
    }
    return TN_OK;
}

/* A trainable parameter is read from `state`. */
static tn_status write_parameter(tn_output *output, const tn_checkpoint_contents *contents,
                                 const tn_parameter *parameter, const tn_state *state,
                                 uint32_t *crc)
{
    tn_dtype dtype = stored_type(contents, parameter);
    if (contents->writer.write)
        return contents->writer.write(contents->writer.state, parameter, dtype, output, crc);
    tn_value value = parameter->value;
    if (parameter->trains)
        value =
            tn_whole_value(parameter, (tn_matrix){tn_state_at(state, parameter->offset), TN_F32});
    for (size_t i = 0; i < TN_ROW_BLOCKS && value.blocks[i].rows > 0; i++)
        TN_TRY(write_from_device(contents->model->device, value.blocks[i].matrix,
                                 value.blocks[i].rows * tn_parameter_row_size(parameter), dtype,
                                 output, crc));
    return TN_OK;
}

/* The tensors of describe_parameters. */
static tn_status write_parameters(tn_output *output, const tn_checkpoint_contents *contents,
                                  const tn_state *state, tn_buffer *checksums)
{
    const tn_model *model = contents->model;
    for (size_t i = checkpoint_first_parameter(model); i < model->parameter_count; i++) {
        if (state && !tn_state_holds(state, &model->parameters[i]))
            continue;
        uint32_t crc = 0;
        TN_TRY(write_parameter(output, contents, &model->parameters[i],
                               state ? state : &(tn_state){.values = model->weights}, &crc));
        TN_TRY(tn_buffer_append(checksums, &crc, sizeof crc));
    }
    return TN_OK;
}

tn_status tn_checkpoint_write(tn_location file, const tn_checkpoint_contents *contents,
                              tn_output **result)
{
    TN_SCOPED(tn_buffer) header = {0};
    TN_SCOPED(tn_buffer) checksums = {0};
    TN_OWNED(tn_output) *output = NULL;
    TN_TRY(describe(contents, &header));
    TN_TRY(tn_output_create_at(file, &output));
    TN_TRY(write_bytes(output, tn_buffer_span(&header), &checksums));
    TN_TRY(write_parameters(output, contents, NULL, &checksums));
    for (size_t i = 0; i < contents->state_count; i++) {
        if (contents->fetch_state)
            TN_TRY(contents->fetch_state(contents->context, i));
        TN_TRY(write_parameters(output, contents, &contents->states[i], &checksums));
    }
    tn_span array = {(const char *)contents->array.values, contents->array.count * sizeof(float)};
    if (contents->array.name)
        TN_TRY(write_bytes(output, array, &checksums));
    TN_TRY(write_bytes(output, tn_vocab_blob(contents->vocab), &checksums));
    TN_TRY(tn_output_write(output, checksums.data, checksums.size));
    if (contents->model->lora.rank == 0) /* an adapter has none of them */
        TN_TRY(tn_check_mapped_files(contents->model->files, contents->model->file_count));
    *result = TN_TAKE(output);
    return TN_OK;
}

tn_status tn_checkpoint_save(const char *path, const tn_checkpoint_contents *contents)
{
    TN_OWNED(tn_output) *output = NULL;
    TN_TRY(tn_checkpoint_write((tn_location){AT_FDCWD, path, path}, contents, &output));
    return tn_output_commit(output);
}
