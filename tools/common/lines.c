/* Reading an input in which each line is a record. */
#include "common/lines.h"

#include "common/tool.h"
#include "data/stream.h"

tn_status refuse_token_stream(tn_input *input, const char *complaint)
{
    bool is_stream;
    TN_TRY(tn_stream_detect(input, &is_stream));
    return is_stream ? tn_fail(TN_ERROR_DATA, "%s: %s", tn_input_name(input), complaint) : TN_OK;
}

tn_status read_record_line(tn_input *input, tn_span *line)
{
    TN_TRY(tn_input_line(input, line));
    if (line->data && tn_input_line_number(input) == 1 && memchr(line->data, '\r', line->size))
        warn("%s:1: a bare CR is taken as text; only LF or CRLF ends a line", tn_input_name(input));
    return TN_OK;
}

double expected_in_all(const tn_input *input, double count)
{
    uint64_t offset = tn_input_offset(input);
    return offset ? count * tn_input_expected_size(input) / (double)offset : 0;
}
