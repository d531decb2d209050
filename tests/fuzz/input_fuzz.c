/* The input layer: every codec, and the reading of lines. */
#include "fuzz/fuzz.h"

#include "base/input.h"

enum {
    ENOUGH = 1 << 20 /* bytes; a small input may unpack to gigabytes */
};

static tn_status count_newlines(const char *path, uint64_t *count)
{
    TN_OWNED(tn_input) *input = NULL;
    TN_SCOPED(tn_buffer) text = {0};
    TN_TRY(tn_input_open(path, TN_INPUT_TEXT, &input));
    TN_TRY(tn_input_rest(input, ENOUGH, &text));
    PROMISE(tn_input_offset(input) == text.size);
    for (size_t at = 0; at < text.size; at++)
        *count += text.data[at] == '\n';
    return TN_OK;
}

tn_status fuzz(tn_span contents)
{
    uint64_t newlines = 0;
    put_file("input", contents);
    TN_TRY(count_newlines("input", &newlines));

    TN_OWNED(tn_input) *input = NULL;
    TN_TRY(tn_input_open("input", TN_INPUT_TEXT, &input));
    PROMISE(tn_input_syntax(input) <= TN_SYNTAX_CSV);
    tn_span line;
    do {
        TN_TRY(tn_input_line(input, &line));
        PROMISE(!line.data || !memchr(line.data, '\n', line.size));
    } while (line.data);
    PROMISE(tn_input_line_number(input) - newlines <= 1);
    return TN_OK;
}
