/* Each thread's latest error message, and the way out for warnings. */
#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char message[2048];

const char *tn_error_message(void)
{
    return message;
}

static const char OUTPUT[] = "`output`";
static bool shows_flags;

void tn_show_settings_as_flags(void)
{
    shows_flags = true;
}

/* Copies a format, with "--name" for each "`name`". It gets no longer. */
static const char *with_flags(const char *format, char *copy, size_t size)
{
    if (!shows_flags || strlen(format) >= size)
        return format;
    char *to = copy;
    for (bool is_in_name = false; *format; format++) {
        if (*format != '`') {
            *to++ = *format;
        } else if (strncmp(format, OUTPUT, strlen(OUTPUT)) == 0) {
            to = stpcpy(to, "-o");
            format += strlen(OUTPUT) - 1;
        } else if ((is_in_name = !is_in_name)) {
            to = stpcpy(to, "--");
        }
    }
    *to = '\0';
    return copy;
}

/* Formats aside first, because the arguments and the tail may point into the message itself. */
static void compose(const char *format, va_list arguments, const char *tail)
{
    char text[sizeof message], rewritten[sizeof message];
    format = with_flags(format, rewritten, sizeof rewritten - 1);
    int length = vsnprintf(text, sizeof text, format, arguments);
    if (tail && length >= 0 && (size_t)length + 2 < sizeof text) {
        size_t room = sizeof text - (size_t)length;
        snprintf(text + length, room, ": %.*s", (int)room - 3, tail);
    }
    memcpy(message, text, strlen(text) + 1);
}

void tn_set_error(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    compose(format, arguments, NULL);
    va_end(arguments);
}

void tn_prefix_error(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    compose(format, arguments, message);
    va_end(arguments);
}

void tn_point_to_help(void)
{
    if (shows_flags)
        tn_set_error("%s; see '%s --help'", message, program_invocation_short_name);
}

void tn_set_system_error(const char *format, ...)
{
    const char *cause = strerror(errno);
    va_list arguments;
    va_start(arguments, format);
    compose(format, arguments, cause);
    va_end(arguments);
}

static tn_warning_handler warning_handler;
static void *warning_context;

void tn_set_warning_handler(tn_warning_handler handler, void *context)
{
    warning_handler = handler;
    warning_context = context;
}

void tn_warn(const char *format, ...)
{
    if (!warning_handler)
        return;
    char text[sizeof message], rewritten[sizeof message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, with_flags(format, rewritten, sizeof rewritten - 1), arguments);
    va_end(arguments);
    warning_handler(warning_context, text);
}
