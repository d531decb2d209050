/* A buffer of bytes that grows, and the checksum that every file format uses. */
#include "base/bytes.h"

#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <zlib.h>

tn_status tn_buffer_reserve(tn_buffer *buffer, size_t extra)
{
    size_t needed = tn_size_sum(buffer->size + 1, extra);
    return TN_RESERVE(buffer->data, buffer->capacity, needed);
}

tn_status tn_buffer_append(tn_buffer *buffer, const void *data, size_t size)
{
    TN_TRY(tn_buffer_reserve(buffer, size));
    if (size > 0)
        memcpy(buffer->data + buffer->size, data, size);
    buffer->size += size;
    buffer->data[buffer->size] = '\0';
    return TN_OK;
}

tn_status tn_buffer_print(tn_buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t length = (size_t)vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    TN_TRY(tn_buffer_reserve(buffer, length));
    va_start(arguments, format);
    vsnprintf(buffer->data + buffer->size, length + 1, format, arguments);
    va_end(arguments);
    buffer->size += length;
    return TN_OK;
}

void tn_buffer_release(tn_buffer *buffer)
{
    free(buffer->data);
    *buffer = (tn_buffer){0};
}

uint32_t tn_crc32(uint32_t crc, const void *data, size_t size)
{
    /* zlib takes a null pointer as a request to start again. */
    return size == 0 ? crc : (uint32_t)crc32_z(crc, data, size);
}
