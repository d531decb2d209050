/* The formats that an input may turn out to have, by their magic numbers. */
#ifndef BASE_INPUT_FORMATS_H
#define BASE_INPUT_FORMATS_H

#include "base/codec.h"
#include "base/input.h"

enum {
    FORMAT_SAMPLE_SIZE = 4096 /* bytes at the start that show whether an input is text */
};

typedef enum format_kind {
    FORMAT_NAMED,      /* not read: the user is told what it is, and what to do */
    FORMAT_COMPRESSED, /* undone first */
    FORMAT_ENCODED,    /* then converted to UTF-8 */
} format_kind;

typedef struct input_format {
    tn_span magic;             /* in which ? is any byte but a newline */
    const char *name, *remedy; /* of a named format, for "FILE: is NAME; REMEDY" */
    size_t offset;             /* of the magic */
    const char *suffix;        /* a named format must have it; a compressed one usually does */

    format_kind kind;
    const codec *codec;
    /* If present, is asked once `header_size` bytes have arrived, or all that there are. */
    bool (*is_readable)(tn_span start, int fd);
    size_t header_size;
} input_format;

/* In the order in which they are tried. */
extern const input_format input_formats[];
extern const size_t input_format_count;

/* Whether the bytes agree with the magic, as far as they go. */
bool agrees_with_magic(const input_format *format, tn_span start);

/* The format of an input with that start and name, if it is not text; otherwise NULL. */
const input_format *find_foreign_format(tn_span start, const char *name);

/* Whether the sample has far more control characters than any text. */
bool looks_binary(tn_span start);

/* For tn_input_syntax. */
tn_syntax syntax_of_text(tn_span start, const char *path);

#endif
