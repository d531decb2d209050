/* What every tool does alike: start, speak on stderr, write to stdout, and exit. */
#ifndef COMMON_TOOL_H
#define COMMON_TOOL_H

#include "base/bytes.h"

/* The whole of a tool's main. Calls `run`, reports its failure, flushes stdout, and returns the
 * exit status: 0, 1, 2 for TN_ERROR_ARGUMENT, or 128 plus a signal that was caught. */
int tool_main(int argc, char **argv, tn_status (*run)(int argc, char **argv));

/* Prints the message of a failure, and gives its exit status. For a tool that cannot return. */
int report_failure(tn_status status);

/* The name that the tool was called by. */
const char *tool_name(void);

/* One line on stderr, after the tool's name. Control characters in it are shown as escapes.
 * -q silences notes, but not warnings. */
void note(const char *format, ...) TN_PRINTF(1);
void warn(const char *format, ...) TN_PRINTF(1);
void set_quiet(void);
bool is_quiet(void);

/* Checked writes to stdout, through stdio's buffer. */
tn_status print(const char *format, ...) TN_PRINTF(1) TN_CHECKED;
tn_status print_bytes(tn_span bytes) TN_CHECKED;
tn_status flush_output(void) TN_CHECKED;

/* Fails if stdout is a terminal. `remedy` says where to send the binary data instead. */
tn_status refuse_terminal_output(const char *remedy) TN_CHECKED;

#endif
