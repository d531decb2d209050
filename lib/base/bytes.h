/* Runs of bytes: a borrowed span, a buffer that grows, and integers as files hold them. */
#ifndef BASE_BYTES_H
#define BASE_BYTES_H

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* Tokens and weights are mapped from little-endian files and used in place. */
#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__ || __SIZEOF_SIZE_T__ != 8
#error "libtensor needs a 64-bit little-endian processor"
#endif

typedef struct tn_span {
    const char *data;
    size_t size;
} tn_span;

/* Starts as {0}. Once anything has been appended, a NUL follows the last byte. */
typedef struct tn_buffer {
    char *data;
    size_t size, capacity;
} tn_buffer;

/* Makes room for `extra` more bytes after `size`, and the NUL. */
tn_status tn_buffer_reserve(tn_buffer *buffer, size_t extra) TN_CHECKED;
tn_status tn_buffer_append(tn_buffer *buffer, const void *data, size_t size) TN_CHECKED;
tn_status tn_buffer_print(tn_buffer *buffer, const char *format, ...) TN_PRINTF(2) TN_CHECKED;
void tn_buffer_release(tn_buffer *buffer);

static inline tn_span tn_buffer_span(const tn_buffer *buffer)
{
    return (tn_span){buffer->data ? buffer->data : "", buffer->size};
}

static inline tn_span tn_span_of(const char *text)
{
    return (tn_span){text, strlen(text)};
}

static inline bool tn_span_starts_with(tn_span span, tn_span prefix)
{
    return span.size >= prefix.size &&
           (prefix.size == 0 || memcmp(span.data, prefix.data, prefix.size) == 0);
}

static inline bool tn_span_equal(tn_span a, tn_span b)
{
    return a.size == b.size && tn_span_starts_with(a, b);
}

/* Drops the prefix, if the span starts with it, and says whether it did. */
static inline bool tn_span_skip(tn_span *span, tn_span prefix)
{
    if (!tn_span_starts_with(*span, prefix))
        return false;
    *span = (tn_span){span->data + prefix.size, span->size - prefix.size};
    return true;
}

static inline bool tn_span_is_blank(tn_span line)
{
    for (size_t at = 0; at < line.size; at++)
        if (line.data[at] != ' ' && line.data[at] != '\t')
            return false;
    return true;
}

/* zlib's CRC-32 of `data`, continuing from `crc` (0 to begin). */
uint32_t tn_crc32(uint32_t crc, const void *data, size_t size);

static inline uint32_t tn_load_u32(const void *from)
{
    uint32_t value;
    memcpy(&value, from, sizeof value);
    return value;
}

static inline uint64_t tn_load_u64(const void *from)
{
    uint64_t value;
    memcpy(&value, from, sizeof value);
    return value;
}

static inline void tn_store_u32(void *to, uint32_t value)
{
    memcpy(to, &value, sizeof value);
}

static inline void tn_store_u64(void *to, uint64_t value)
{
    memcpy(to, &value, sizeof value);
}

#endif
