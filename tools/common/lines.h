/* Reading an input in which each line is a record. */
#ifndef COMMON_LINES_H
#define COMMON_LINES_H

#include "base/input.h"
#include "common/tool.h"

/* tn_input_line, with a warning for a file whose lines end with a bare CR, and so seem to be one.
 */
static inline tn_status read_record_line(tn_input *input, tn_span *line)
{
    TN_TRY(tn_input_line(input, line));
    if (line->data && tn_input_line_number(input) == 1 && memchr(line->data, '\r', line->size))
        warn("%s:1: a bare CR is taken as text; only LF or CRLF ends a line", tn_input_name(input));
    return TN_OK;
}

/* How many the whole input should give, if what has been read gave `count`; 0 if unknown. */
static inline double expected_in_all(const tn_input *input, double count)
{
    uint64_t offset = tn_input_offset(input);
    return offset ? count * tn_input_expected_size(input) / (double)offset : 0;
}

#endif
