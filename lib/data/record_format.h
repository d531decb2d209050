/* Text made from a record's fields by a format, such as "Title: {title}\n{body}".
 *
 * {name} is a field: a string as it is, and any other value but null as its JSON. {{ and }} are
 * braces; \n, \t and \\ are a newline, a tab and a backslash. A field's own text is never read as
 * a format. */
#ifndef DATA_RECORD_FORMAT_H
#define DATA_RECORD_FORMAT_H

#include "data/records.h"

/* Starts as {0}. */
typedef struct tn_record_format {
    /* Lists of strings. Each name comes between two texts, so there is one more of those. */
    tn_json *texts, *names;
} tn_record_format;

/* A format that is malformed is TN_ERROR_ARGUMENT. */
tn_status tn_record_format_parse(const char *source, tn_record_format *format) TN_CHECKED;
void tn_record_format_release(tn_record_format *format);

/* Fails if the records are a table that lacks one of its columns. */
tn_status tn_record_format_require(const tn_record_format *format,
                                   const tn_record_reader *records) TN_CHECKED;

/* Appends to `text`. Fails if a field is missing or null. */
tn_status tn_record_format_fill(const tn_record_format *format, const tn_json *fields,
                                tn_buffer *text) TN_CHECKED;

#endif
