/* Reading an input in which each line is a record. */
#ifndef COMMON_LINES_H
#define COMMON_LINES_H

#include "base/input.h"

/* Fails with "NAME: complaint" if the input is a token stream. Consumes nothing. */
tn_status refuse_token_stream(tn_input *input, const char *complaint) TN_CHECKED;

/* tn_input_line, with a warning if lines end with a bare CR, and so seem to be one. */
tn_status read_record_line(tn_input *input, tn_span *line) TN_CHECKED;

/* How many the whole input should give, if what has been read gave `count`; 0 if unknown. */
double expected_in_all(const tn_input *input, double count);

#endif
