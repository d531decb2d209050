/* Reading an input in which each line is a record. */
#ifndef COMMON_LINES_H
#define COMMON_LINES_H

#include "base/input.h"

/* tn_input_line, with a warning if lines end with a bare CR, and so seem to be one. */
tn_status read_record_line(tn_input *input, tn_span *line) TN_CHECKED;

#endif
