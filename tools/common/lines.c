/* Reading an input in which each line is a record. */
#include "common/lines.h"

#include "common/tool.h"

tn_status read_record_line(tn_input *input, tn_span *line)
{
    TN_TRY(tn_input_line(input, line));
    if (line->data && tn_input_line_number(input) == 1 && memchr(line->data, '\r', line->size))
        warn("%s:1: a bare CR is taken as text; only LF or CRLF ends a line", tn_input_name(input));
    return TN_OK;
}
