/* TAP for the test programs that must run where cmocka is missing. */
#ifndef REFERENCE_TAP_H
#define REFERENCE_TAP_H

#include "base/error.h"

/* Fails the test in progress, with a reason. */
void tap_fail(const char *format, ...) TN_PRINTF(1);

/* Ends the test in progress, under this name. */
void tap_report(const char *format, ...) TN_PRINTF(1);

/* Prints the plan, and returns the program's exit status. */
int tap_finish(void);

/* Ends the program after a failure that leaves nothing to test. */
void tap_require(tn_status status);

/* Zeroed memory, to be released with free(); or the end of the program. */
void *tap_allocate(size_t count, size_t element_size) __attribute__((returns_nonnull));

#endif
