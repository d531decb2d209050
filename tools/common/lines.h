/* Reading an input by lines: each as a record, or all as one message. */
#ifndef COMMON_LINES_H
#define COMMON_LINES_H

#include "base/input.h"

/* tn_input_line, with a warning if lines end with a bare CR, and so seem to be one. */
tn_status read_record_line(tn_input *input, tn_span *line) TN_CHECKED;

/* Appends all the lines, whatever ends them, with newlines between: up to TN_LINE_LIMIT bytes. */
tn_status read_as_message(tn_input *input, tn_buffer *message) TN_CHECKED;

#endif
