/* What Python counts as white space, and trimming well-formed UTF-8 of it. */
#ifndef SCORE_SPACES_H
#define SCORE_SPACES_H

#include "base/utf8.h"

static inline bool is_space(uint32_t code)
{
    return (code >= '\t' && code <= '\r') || (code >= 0x1c && code <= ' ') || code == 0x85 ||
           code == 0xa0 || code == 0x1680 || (code >= 0x2000 && code <= 0x200a) || code == 0x2028 ||
           code == 0x2029 || code == 0x202f || code == 0x205f || code == 0x3000;
}

/* The size of the character at text[at] if it is a space, and otherwise 0. */
static inline size_t space_size(tn_span text, size_t at)
{
    uint32_t code;
    size_t size = utf8_decode(text, at, &code);
    return is_space(code) ? size : 0;
}

static inline tn_span without_leading_spaces(tn_span text)
{
    for (size_t size; text.size > 0 && (size = space_size(text, 0));)
        text = (tn_span){text.data + size, text.size - size};
    return text;
}

static inline tn_span without_trailing_spaces(tn_span text)
{
    for (size_t at = text.size; at-- > 0;) {
        if (utf8_is_continuation(text.data[at]))
            continue;
        if (!space_size(text, at))
            break;
        text.size = at;
    }
    return text;
}

#endif
