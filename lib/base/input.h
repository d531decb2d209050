/* Reading users' text from a file or a pipe, gzipped or not, by blocks or by lines.
 * Nothing waits for more than it needs, so a line written to a pipe is delivered at once. */
#ifndef BASE_INPUT_H
#define BASE_INPUT_H

#include "base/bytes.h"

enum {
    TN_LINE_LIMIT = 64 << 20 /* bytes */
};

#define TN_BYTE_ORDER_MARK ((tn_span){"\xef\xbb\xbf", 3})

typedef enum tn_input_mode {
    TN_INPUT_TEXT, /* gzip is recognised and undone */
    TN_INPUT_RAW,
} tn_input_mode;

typedef struct tn_input tn_input;

/* "-" is standard input. */
tn_status tn_input_open(const char *path, tn_input_mode mode, tn_input **input) TN_CHECKED;
void tn_input_free(tn_input *input);
TN_OWNABLE(tn_input);

/* For messages: the path, or "stdin". */
const char *tn_name_of_path(const char *path);
const char *tn_input_name(const tn_input *input);
/* Of the line last returned, from 1. */
uint64_t tn_input_line_number(const tn_input *input);

/* For progress: the bytes of text consumed, and about how many there are in all. The second is 0
 * for a pipe, and before anything has been read. */
uint64_t tn_input_offset(const tn_input *input);
double tn_input_expected_size(const tn_input *input);

/* How many the whole input should give, if what has been read gave `count`; 0 if unknown. */
static inline double tn_input_extrapolate(const tn_input *input, double count)
{
    uint64_t offset = tn_input_offset(input);
    return offset ? count * tn_input_expected_size(input) / (double)offset : 0;
}

/* Spans stay valid until the next call on the input. */

/* The bytes that have arrived, without consuming them: at least `count`, unless the input ends. */
tn_status tn_input_peek(tn_input *input, size_t count, tn_span *bytes) TN_CHECKED;
/* Consumes `count` of the bytes just peeked at. */
void tn_input_skip(tn_input *input, size_t count);

/* Consumes a byte-order mark, if one comes next. */
tn_status tn_input_skip_mark(tn_input *input) TN_CHECKED;
/* The next bytes, however many have arrived. None means the end. */
tn_status tn_input_block(tn_input *input, tn_span *block) TN_CHECKED;

/* The next line, without its LF or CRLF, and the first without a byte-order mark. At the end,
 * line->data is NULL. UTF-16 and a line past TN_LINE_LIMIT are refused. */
tn_status tn_input_line(tn_input *input, tn_span *line) TN_CHECKED;

/* Whether no whole line is at hand and nothing more has arrived, so that reading on could block.
 * A filter that works in batches answers what it has first. */
bool tn_input_would_wait(const tn_input *input);

/* Appends all that is left to `buffer`, refusing more than `limit` bytes. */
tn_status tn_input_rest(tn_input *input, size_t limit, tn_buffer *buffer) TN_CHECKED;

#endif
