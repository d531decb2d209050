/* Showing text that came from a model or a user, so that it stays text. */
#ifndef COMMON_ESCAPE_H
#define COMMON_ESCAPE_H

#include "base/bytes.h"

enum {
    ESCAPE_SEPARATORS = 1, /* for a field of a line: \n, \r, \t and \\ */
    ESCAPE_UNPRINTABLE = 2 /* for a terminal: other controls, and bytes that are not UTF-8: \xHH */
};

static inline bool is_control(uint32_t code)
{
    return code < ' ' || (code >= 0x7f && code < 0xa0);
}

tn_status append_escaped(tn_buffer *to, tn_span text, unsigned escapes) TN_CHECKED;

/* The separator whose two-byte escape begins the text, which is not empty; or NULL. */
const char *unescape_separator(tn_span text);

#endif
