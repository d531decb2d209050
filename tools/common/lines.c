/* Reading an input by lines. */
#include "common/lines.h"

#include "common/tool.h"

tn_status read_record_line(tn_input *input, tn_span *line)
{
    TN_TRY(tn_input_line(input, line));
    if (line->data && tn_input_line_number(input) == 1 && memchr(line->data, '\r', line->size))
        warn("%s:1: a bare CR is taken as text; only LF or CRLF ends a line", tn_input_name(input));
    return TN_OK;
}

tn_status read_as_message(tn_input *input, tn_buffer *message)
{
    for (;;) {
        tn_span line;
        TN_TRY(tn_input_line(input, &line));
        if (!line.data)
            return TN_OK;
        if (tn_input_offset(input) > TN_LINE_LIMIT)
            return tn_fail(TN_ERROR_DATA, "%s: larger than the limit of %d bytes",
                           tn_input_name(input), TN_LINE_LIMIT);
        TN_TRY(tn_buffer_append(message, "\n", tn_input_line_number(input) > 1));
        TN_TRY(tn_buffer_append(message, line.data, line.size));
    }
}
