/* Showing text that came from a model or a user, so that it stays text. */
#ifndef COMMON_ESCAPE_H
#define COMMON_ESCAPE_H

#include "base/bytes.h"

enum {
    ESCAPE_SEPARATORS = 1, /* for a field of a line: \n, \r, \t and \\ */
    /* For a terminal: \xHH for other controls and bytes that are not UTF-8, and \r for a CR that no
     * LF follows, since what came next would overwrite the line. */
    ESCAPE_UNPRINTABLE = 2
};

static inline bool is_control(uint32_t code)
{
    return code < ' ' || (code >= 0x7f && code < 0xa0);
}

tn_status append_escaped(tn_buffer *to, tn_span text, unsigned escapes) TN_CHECKED;

/* The same for text that comes in pieces. The end of one is held back while the next could change
 * how it is shown: part of a character, or a CR. Starts as {0}. */
typedef struct escaper {
    char held[3];
    size_t held_size;
} escaper;

tn_status append_escaped_piece(escaper *state, tn_buffer *to, tn_span piece, unsigned escapes,
                               bool is_last) TN_CHECKED;

/* The separator whose two-byte escape begins the text, which is not empty; or NULL. */
const char *unescape_separator(tn_span text);

#endif
