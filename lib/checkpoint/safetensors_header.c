/* Putting together the header of a safetensors file. Keys come in the order of adding, so the same
 * calls give the same bytes. */
#include "checkpoint/safetensors.h"

#include "base/size.h"
#include "base/utf8.h"

enum {
    DATA_ALIGNMENT = 64
};

static tn_status add_key(tn_buffer *members, const char *key)
{
    if (members->size > 0)
        TN_TRY(tn_json_print(members, ","));
    TN_TRY(tn_json_quote(members, tn_span_of(key)));
    return tn_json_print(members, ":");
}

tn_status tn_header_add_text(tn_header *header, const char *key, const char *value)
{
    tn_span text = tn_span_of(value);
    if (utf8_valid_size(text) < text.size)
        return tn_fail(TN_ERROR_DATA, "cannot store '%s': it is not UTF-8", key);
    TN_TRY(add_key(&header->metadata, key));
    return tn_json_quote(&header->metadata, text);
}

tn_status tn_header_add_tensor(tn_header *header, const char *name, const char *type,
                               tn_shape shape)
{
    size_t start = header->data_size;
    header->data_size += tn_safetensors_tensor_bytes(type, shape);
    TN_TRY(add_key(&header->tensors, name));
    TN_TRY(tn_json_print(&header->tensors, "{'dtype':'%s','shape':[", type));
    for (size_t i = 0; i < shape.rank; i++)
        TN_TRY(tn_json_print(&header->tensors, "%s%zu", i > 0 ? "," : "", shape.sizes[i]));
    return tn_json_print(&header->tensors, "],'data_offsets':[%zu,%zu]}", start, header->data_size);
}

tn_status tn_header_encode(const tn_header *header, tn_buffer *bytes)
{
    TN_SCOPED(tn_buffer) joined = {0}, text = {0};
    TN_TRY(tn_json_print(&joined, "{'__metadata__':{%s}%s%s}",
                         tn_buffer_span(&header->metadata).data, header->tensors.size ? "," : "",
                         tn_buffer_span(&header->tensors).data));
    TN_OWNED(tn_json) *json = NULL; /* in which a key that was added twice has its last value */
    TN_TRY(tn_json_parse(tn_buffer_span(&joined), NULL, &json));
    TN_TRY(tn_json_write(&text, json, TN_JSON_COMPACT));
    uint64_t size = tn_round_up(sizeof size + text.size, DATA_ALIGNMENT) - sizeof size;
    TN_TRY(tn_buffer_append(bytes, &size, sizeof size));
    return tn_buffer_print(bytes, "%-*s", (int)size, text.data);
}

void tn_header_release(tn_header *header)
{
    tn_buffer_release(&header->metadata);
    tn_buffer_release(&header->tensors);
    *header = (tn_header){0};
}
