/* TAP for the test programs that must run where cmocka is missing. */
#include "reference/tap.h"

#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>

static int tests, failures, reasons;

static void finish_line(const char *format, va_list arguments)
{
    vprintf(format, arguments);
    putchar('\n');
    fflush(stdout); /* the next test may crash */
}

void tap_fail(const char *format, ...)
{
    reasons++;
    fputs("# ", stdout);
    va_list arguments;
    va_start(arguments, format);
    finish_line(format, arguments);
    va_end(arguments);
}

void tap_report(const char *format, ...)
{
    printf("%s %d - ", reasons ? "not ok" : "ok", ++tests);
    failures += reasons > 0;
    reasons = 0;
    va_list arguments;
    va_start(arguments, format);
    finish_line(format, arguments);
    va_end(arguments);
}

int tap_finish(void)
{
    printf("1..%d\n", tests);
    return failures > 0 || tests == 0;
}

void tap_require(tn_status status)
{
    if (status == TN_OK)
        return;
    printf("Bail out! %s\n", tn_error_message());
    exit(1);
}

void *tap_allocate(size_t count, size_t element_size)
{
    void *memory = tn_alloc(count, element_size);
    tap_require(memory ? TN_OK : TN_ERROR_MEMORY);
    return memory;
}
