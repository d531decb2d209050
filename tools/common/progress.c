/* The progress line. */
#include "common/progress.h"

#include "base/host.h"
#include "common/tool.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

static const double FIRST_DRAW_SECONDS = 1;
static const double REDRAW_SECONDS = 0.2;
static const double PLAIN_LINE_SECONDS = 30;

static struct {
    const char *unit;
    double first, total;
    double started, next_due;
    bool on_terminal, visible;
} line;

short_text abbreviated(double number)
{
    static const char *const suffixes[] = {"", "k", "M", "G", "T", "P"};
    size_t scale = 0;
    for (; number >= 999.5 && scale + 1 < TN_COUNT(suffixes); scale++)
        number /= 1000;
    short_text result;
    snprintf(result.text, sizeof result.text, "%.3g%s", number, suffixes[scale]);
    return result;
}

static short_text time_left(double done, double rate)
{
    short_text result = {""};
    double left = rate > 0 ? (line.total - done) / rate : 0;
    if (left <= 0 || left > 1e8)
        return result;
    int seconds = (int)(left + 0.5);
    if (seconds < 3600)
        snprintf(result.text, sizeof result.text, ", %d:%02d left", seconds / 60, seconds % 60);
    else
        snprintf(result.text, sizeof result.text, ", %dh%02d left", seconds / 3600,
                 seconds / 60 % 60);
    return result;
}

/* A line that wrapped could not be redrawn. */
static int terminal_columns(void)
{
    struct winsize size;
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

void progress_start(const char *unit, double done, double total)
{
    line.unit = unit;
    line.first = done;
    line.total = total;
    line.on_terminal = isatty(STDERR_FILENO);
    line.started = tn_seconds();
    line.next_due = line.started + (line.on_terminal ? FIRST_DRAW_SECONDS : PLAIN_LINE_SECONDS);
}

void progress_set_total(double total)
{
    line.total = total;
}

void progress_update(double done, const char *format, ...)
{
    double now = tn_seconds();
    if (now < line.next_due || is_quiet())
        return;
    line.next_due = now + (line.on_terminal ? REDRAW_SECONDS : PLAIN_LINE_SECONDS);

    char detail[128];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(detail, sizeof detail, format, arguments);
    va_end(arguments);

    char text[256];
    double rate = (done - line.first) / (now - line.started);
    snprintf(text, sizeof text, "%s: %s, %s %s/s%s", tool_name(), detail, abbreviated(rate).text,
             line.unit, time_left(done, rate).text);
    if (line.on_terminal)
        fprintf(stderr, "\r%.*s\033[K", terminal_columns() - 1, text);
    else
        fprintf(stderr, "%s\n", text);
    line.visible = line.on_terminal;
}

void progress_erase(void)
{
    if (line.visible)
        fputs("\r\033[K", stderr);
    line.visible = false;
}
