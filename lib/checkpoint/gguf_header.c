/* GGUF's keys and values. */
#include "checkpoint/gguf.h"

void gguf_put_bytes(gguf_header *header, const void *data, size_t size)
{
    if (header->status == TN_OK)
        header->status = tn_buffer_append(&header->bytes, data, size);
}

void gguf_put_u32(gguf_header *header, uint32_t value)
{
    gguf_put_bytes(header, &value, sizeof value);
}

void gguf_put_u64(gguf_header *header, uint64_t value)
{
    gguf_put_bytes(header, &value, sizeof value);
}

void gguf_put_string(gguf_header *header, tn_span text)
{
    gguf_put_u64(header, text.size);
    gguf_put_bytes(header, text.data, text.size);
}

static void put_key(gguf_header *header, const char *prefix, const char *name, gguf_type type)
{
    header->key_count++;
    gguf_put_u64(header, strlen(prefix) + 1 + strlen(name));
    gguf_put_bytes(header, prefix, strlen(prefix));
    gguf_put_bytes(header, ".", 1);
    gguf_put_bytes(header, name, strlen(name));
    gguf_put_u32(header, type);
}

void gguf_set_count(gguf_header *header, const char *prefix, const char *name, size_t value)
{
    put_key(header, prefix, name, GGUF_U32);
    gguf_put_u32(header, (uint32_t)value);
}

void gguf_set_real(gguf_header *header, const char *prefix, const char *name, double value)
{
    put_key(header, prefix, name, GGUF_F32);
    gguf_put_bytes(header, &(float){(float)value}, sizeof(float));
}

void gguf_set_flag(gguf_header *header, const char *prefix, const char *name, bool value)
{
    put_key(header, prefix, name, GGUF_BOOL);
    gguf_put_bytes(header, &(uint8_t){value}, 1);
}

void gguf_set_text(gguf_header *header, const char *prefix, const char *name, tn_span value)
{
    put_key(header, prefix, name, GGUF_STRING);
    gguf_put_string(header, value);
}

void gguf_set_array(gguf_header *header, const char *prefix, const char *name, gguf_type type,
                    size_t count)
{
    put_key(header, prefix, name, GGUF_ARRAY);
    gguf_put_u32(header, type);
    gguf_put_u64(header, count);
}

void gguf_header_release(gguf_header *header)
{
    tn_buffer_release(&header->bytes);
}
