/* What every tool does alike. */
#include "common/tool.h"

#include "common/progress.h"
#include "common/signals.h"

#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

static const char *name = "lmpipe";
static bool quiet;

const char *tool_name(void)
{
    return name;
}

void set_quiet(void)
{
    quiet = true;
}

bool is_quiet(void)
{
    return quiet;
}

/* Messages quote file names and data, which must not reach a terminal as commands. */
static void escape_controls(char *to, const char *text)
{
    const unsigned char *from = (const unsigned char *)text;
    for (; *from; from++) {
        bool is_c1 = from[0] == 0xc2 && from[1] >= 0x80 && from[1] < 0xa0;
        if (is_c1)
            to += sprintf(to, "\\u%04x", *++from);
        else if (*from < ' ' || *from == 0x7f)
            to += sprintf(to, "\\x%02x", *from);
        else
            *to++ = (char)*from;
    }
    *to = '\0';
}

static void say(const char *label, const char *format, va_list arguments)
{
    char text[4096];
    char escaped[4 * sizeof text];
    vsnprintf(text, sizeof text, format, arguments);
    escape_controls(escaped, text);
    progress_erase();
    fprintf(stderr, "%s: %s%s\n", name, label, escaped);
}

void note(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (!quiet)
        say("", format, arguments);
    va_end(arguments);
}

void warn(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say("warning: ", format, arguments);
    va_end(arguments);
}

/* How often the same cause has been seen, now included. Only the latest few causes are counted. */
static size_t count_cause(const char *cause)
{
    static struct {
        char text[256];
        size_t count;
    } seen[16];
    static size_t used;
    for (size_t i = 0; i < TN_COUNT(seen); i++)
        if (strcmp(seen[i].text, cause) == 0)
            return ++seen[i].count;
    size_t i = used++ % TN_COUNT(seen);
    snprintf(seen[i].text, sizeof seen[i].text, "%s", cause);
    return seen[i].count = 1;
}

/* A message reads "file: cause". A folder may have thousands of files with one cause. */
static void show_library_warning(void *context, const char *message)
{
    (void)context;
    const size_t most = 5;
    const char *cause = strstr(message, ": ");
    size_t count = cause ? count_cause(cause) : 1;
    if (count <= most)
        warn("%s%s", message, count == most ? " (no more of these are shown)" : "");
}

static void TN_PRINTF(1) complain(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say("", format, arguments);
    va_end(arguments);
}

static tn_status check_output(bool written)
{
    return written ? TN_OK : tn_fail_errno("stdout: cannot write");
}

tn_status print(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vprintf(format, arguments);
    va_end(arguments);
    return check_output(length >= 0);
}

tn_status print_bytes(tn_span bytes)
{
    return check_output(bytes.size == 0 || fwrite(bytes.data, 1, bytes.size, stdout) == bytes.size);
}

tn_status flush_output(void)
{
    return check_output(fflush(stdout) == 0);
}

tn_status refuse_terminal_output(const char *remedy)
{
    if (isatty(STDOUT_FILENO))
        return tn_fail(TN_ERROR_ARGUMENT, "will not write binary data to a terminal; %s", remedy);
    return TN_OK;
}

int report_failure(tn_status status)
{
    complain("%s", tn_error_message());
    return status == TN_ERROR_ARGUMENT ? 2 : 1;
}

/* Otherwise the first file that we opened would take a closed one's number, and get our messages.
 * Each is opened the wrong way round, so that using it fails as it would have. */
static void fill_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 &&
            open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY) < 0)
            _exit(1);
}

int tool_main(int argc, char **argv, tn_status (*run)(int argc, char **argv))
{
    fill_standard_descriptors();
    if (argc > 0)
        name = basename(argv[0]);
    tn_show_settings_as_flags();
    tn_set_warning_handler(show_library_warning, NULL);
    signal(SIGPIPE, SIG_DFL); /* a closed pipe ends us quietly, even if our parent ignores it */
    signal(SIGXFSZ, SIG_IGN); /* a file size limit is a failed write like any other */
    report_truncated_mappings();

    tn_status status = run(argc, argv);
    progress_erase();
    obey_deferred_signal();
    if (status == TN_OK)
        status = flush_output();
    return status == TN_OK ? exit_status_after_signals() : report_failure(status);
}
