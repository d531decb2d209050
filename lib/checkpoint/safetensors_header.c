/* Putting together the header of a safetensors file. Jansson keeps keys in the order of adding, so
 * the same calls give the same bytes. */
#include "checkpoint/safetensors.h"

#include "base/memory.h"

enum {
    DATA_ALIGNMENT = 64
};

/* Jansson passes a NULL along as a failure, so one check at the end of a chain is enough. */
static tn_status set_member(json_t *object, const char *key, json_t *value)
{
    if (json_object_set_new(object, key, value) != 0)
        return tn_fail(TN_ERROR_MEMORY, "cannot store '%s': out of memory, or not UTF-8", key);
    return TN_OK;
}

static tn_status begin(tn_header *header)
{
    if (header->json)
        return TN_OK;
    header->json = json_object();
    return set_member(header->json, "__metadata__", json_object());
}

tn_status tn_header_add_text(tn_header *header, const char *key, const char *value)
{
    TN_TRY(begin(header));
    return set_member(json_object_get(header->json, "__metadata__"), key, json_string(value));
}

static json_t *json_of_shape(tn_shape shape)
{
    json_t *array = json_array();
    for (size_t i = 0; i < shape.rank; i++) {
        if (json_array_append_new(array, json_integer((json_int_t)shape.sizes[i])) != 0) {
            json_decref(array);
            return NULL;
        }
    }
    return array;
}

tn_status tn_header_add_tensor(tn_header *header, const char *name, const char *type,
                               tn_shape shape)
{
    TN_TRY(begin(header));
    json_int_t start = (json_int_t)header->data_size;
    header->data_size += tn_safetensors_tensor_bytes(type, shape);
    return set_member(header->json, name,
                      json_pack("{s:s, s:o, s:[II]}", "dtype", type, "shape", json_of_shape(shape),
                                "data_offsets", start, (json_int_t)header->data_size));
}

tn_status tn_header_encode(const tn_header *header, tn_buffer *bytes)
{
    TN_FREED char *text = json_dumps(header->json, JSON_COMPACT);
    if (!text)
        return tn_fail_memory();
    uint64_t size = tn_round_up(sizeof size + strlen(text), DATA_ALIGNMENT) - sizeof size;
    TN_TRY(tn_buffer_append(bytes, &size, sizeof size));
    return tn_buffer_print(bytes, "%-*s", (int)size, text);
}

void tn_header_release(tn_header *header)
{
    json_decref(header->json);
    *header = (tn_header){0};
}
