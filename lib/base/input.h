/* Reading users' text from a file or a pipe, compressed or not, by blocks or by lines.
 * Nothing waits for more than it needs, so a line written to a pipe is delivered at once. */
#ifndef BASE_INPUT_H
#define BASE_INPUT_H

#include "base/bytes.h"

enum {
    TN_LINE_LIMIT = 64 << 20 /* bytes */
};

#define TN_BYTE_ORDER_MARK ((tn_span){"\xef\xbb\xbf", 3})

typedef enum tn_input_mode {
    /* Compression is undone, and UTF-16 or UTF-32 with a byte-order mark becomes UTF-8. If what
     * results is plainly not text, the first call for a block or a line warns of it. */
    TN_INPUT_TEXT,
    TN_INPUT_BINARY, /* compression alone is undone */
    TN_INPUT_RAW,
} tn_input_mode;

typedef struct tn_input tn_input;

/* "-" is standard input. */
tn_status tn_input_open(const char *path, tn_input_mode mode, tn_input **input) TN_CHECKED;
void tn_input_free(tn_input *input);
TN_OWNABLE(tn_input);

/* For a reader of some syntax, before it reads: refuses by name what is plainly not text. */
tn_status tn_input_expect_text(tn_input *input) TN_CHECKED;

/* For a reader of plain text, before it reads: what the text seems to be, by its start or name. */
typedef enum tn_syntax {
    TN_SYNTAX_PLAIN,
    TN_SYNTAX_JSON,
    TN_SYNTAX_CSV,
} tn_syntax;
tn_syntax tn_input_syntax(const tn_input *input);

/* Whether the path ends in .gz, .zst or the like. */
bool tn_is_named_as_compressed(const char *path);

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
 * line->data is NULL. A line past TN_LINE_LIMIT is refused. */
tn_status tn_input_line(tn_input *input, tn_span *line) TN_CHECKED;

/* Whether no whole line is at hand and nothing more has arrived, so that reading on could block.
 * A filter that works in batches answers what it has first. Spans stay valid through this call. */
bool tn_input_would_wait(tn_input *input);

/* The same for a filter that does not itself ask for each line: the function is called whenever
 * reading is about to block. It must not read the input. NULL is none. */
void tn_input_before_waiting(tn_input *input, tn_status (*function)(void *context), void *context);

/* Appends all that is left to `buffer`, refusing more than `limit` bytes. */
tn_status tn_input_rest(tn_input *input, size_t limit, tn_buffer *buffer) TN_CHECKED;

#endif
