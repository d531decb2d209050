/* Telling well-formed UTF-8 from other bytes. */
#ifndef BASE_UTF8_H
#define BASE_UTF8_H

#include "base/bytes.h"

enum {
    UTF8_CODE_POINTS = 0x110000
};

/* U+FFFD, which stands for a byte that is part of no character. */
#define UTF8_REPLACEMENT "\xef\xbf\xbd"

static inline bool utf8_is_continuation(char byte)
{
    return (byte & 0xc0) == 0x80;
}

/* The size of the character at text[at], or 0 if none begins there. Surrogates and over-long
 * forms are not characters. */
static inline size_t utf8_decode(tn_span text, size_t at, uint32_t *code)
{
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    uint8_t lead = (uint8_t)text.data[at];
    *code = lead;
    if (lead < 0x80)
        return 1;
    size_t size = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
    if (lead < 0xc0 || lead > 0xf4 || size > text.size - at)
        return 0;
    *code = lead & 0x7f >> size;
    for (size_t i = 1; i < size; i++) {
        if (!utf8_is_continuation(text.data[at + i]))
            return 0;
        *code = *code << 6 | (text.data[at + i] & 0x3f);
    }
    bool is_surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code < least[size] || *code >= UTF8_CODE_POINTS || is_surrogate ? 0 : size;
}

/* Likewise for the character that ends just before text[at]. */
static inline size_t utf8_decode_before(tn_span text, size_t at, uint32_t *code)
{
    size_t size = 1;
    while (size < 4 && size < at && utf8_is_continuation(text.data[at - size]))
        size++;
    return at > 0 && utf8_decode(text, at - size, code) == size ? size : 0;
}

/* How many bytes at the start of the text are well-formed. */
static inline size_t utf8_valid_size(tn_span text)
{
    size_t at = 0, size;
    uint32_t code;
    while (at < text.size) {
        if (at + 8 <= text.size && !(tn_load_u64(text.data + at) & 0x8080808080808080))
            at += 8;
        else if ((size = utf8_decode(text, at, &code)))
            at += size;
        else
            break;
    }
    return at;
}

#endif
