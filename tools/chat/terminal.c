/* libedit, and the signals that concern it. Its own handlers are not used: they pass each signal on
 * to the whole process group. */
#include "chat/terminal.h"

#include "common/tool.h"

#include <errno.h>
#include <fcntl.h>
#include <langinfo.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <termios.h>
#include <unistd.h>
#include <wchar.h>

enum {
    LINES_REMEMBERED = 1000
};

static atomic_bool interrupted;
static int signal_pipe[2]; /* a byte for each signal, so that none is missed just before a wait */
static struct termios usual_modes;
static bool is_continuing;

static void record_signal(int number)
{
    int interrupted_errno = errno;
    if (number == SIGINT)
        interrupted = true;
    ssize_t written __attribute__((unused)) = write(signal_pipe[1], &(char){(char)number}, 1);
    errno = interrupted_errno;
}

static void restore_and_die(int number)
{
    if (tcgetpgrp(STDIN_FILENO) == getpgrp())
        tcsetattr(STDIN_FILENO, TCSANOW, &usual_modes);
    signal(number, SIG_DFL);
    raise(number);
}

static tn_status catch_signals(void)
{
    if (tcgetattr(STDIN_FILENO, &usual_modes) != 0 ||
        pipe2(signal_pipe, O_CLOEXEC | O_NONBLOCK) != 0)
        return tn_fail_errno("stdin: cannot set up the terminal");
    static const int noted[] = {SIGINT, SIGWINCH, SIGCONT}, fatal[] = {SIGTERM, SIGHUP, SIGQUIT};
    for (size_t i = 0; i < TN_COUNT(noted); i++)
        sigaction(noted[i],
                  &(struct sigaction){.sa_handler = record_signal, .sa_flags = SA_RESTART}, NULL);
    for (size_t i = 0; i < TN_COUNT(fatal); i++)
        if (signal(fatal[i], restore_and_die) == SIG_IGN)
            signal(fatal[i], SIG_IGN);
    return TN_OK;
}

/* After Ctrl-Z, the shell has changed the terminal's modes. */
static void handle_signals(EditLine *editor)
{
    for (char number; read(signal_pipe[0], &number, 1) == 1;) {
        if (number == SIGWINCH)
            el_resize(editor);
        if (number == SIGCONT) {
            el_set(editor, EL_PREP_TERM, 0);
            el_set(editor, EL_PREP_TERM, 1);
            el_set(editor, EL_REFRESH);
        }
    }
}

/* As libedit wants it: 1 for a character, 0 at the end, -1 to give up the line. */
static int read_character(EditLine *editor, wchar_t *character)
{
    mbstate_t state = {0};
    while (!interrupted) {
        struct pollfd sources[] = {{STDIN_FILENO, POLLIN}, {signal_pipe[0], POLLIN}};
        if (poll(sources, TN_COUNT(sources), -1) < 0 || sources[1].revents) {
            handle_signals(editor);
            continue;
        }
        char byte;
        if (read(STDIN_FILENO, &byte, 1) != 1)
            return 0;
        size_t size = mbrtowc(character, &byte, 1, &state);
        if (size <= 1)
            return 1;
        if (size == (size_t)-1)
            state = (mbstate_t){0};
    }
    return -1;
}

static const char *prompt(EditLine *editor __attribute__((unused)))
{
    return is_continuing ? ". " : "> ";
}

/* Models read UTF-8, and in the C locale libedit would drop all but ASCII. */
static void use_utf8(void)
{
    if (!setlocale(LC_CTYPE, "") || strcmp(nl_langinfo(CODESET), "UTF-8") != 0)
        setlocale(LC_CTYPE, "C.UTF-8");
}

tn_status open_terminal(terminal *keyboard)
{
    use_utf8();
    TN_TRY(catch_signals());
    FILE *screen = isatty(STDOUT_FILENO) ? stdout : stderr;
    keyboard->editor = el_init(tool_name(), stdin, screen, stderr);
    keyboard->past_lines = history_init();
    if (!keyboard->editor || !keyboard->past_lines)
        return tn_fail(TN_ERROR_SYSTEM, "cannot start the line editor");
    HistEvent event;
    history(keyboard->past_lines, &event, H_SETSIZE, LINES_REMEMBERED);
    el_set(keyboard->editor, EL_EDITOR, "emacs");
    el_set(keyboard->editor, EL_PROMPT, prompt);
    el_set(keyboard->editor, EL_HIST, history, keyboard->past_lines);
    el_wset(keyboard->editor, EL_GETCFN, read_character);
    el_set(keyboard->editor, EL_BIND, "^I", "ed-insert", NULL); /* or pasted text loses its tabs */
    el_source(keyboard->editor, NULL);
    return TN_OK;
}

void terminal_release(terminal *keyboard)
{
    if (keyboard->editor)
        el_end(keyboard->editor);
    if (keyboard->past_lines)
        history_end(keyboard->past_lines);
}

static tn_status read_line(terminal *keyboard, tn_buffer *message, bool *has_ended)
{
    int count;
    const char *line = el_gets(keyboard->editor, &count);
    if (!line || interrupted) {
        *has_ended = !interrupted;
        is_continuing = false;
        message->size = 0;
        fputc('\n', stderr);
        return TN_OK;
    }
    size_t start = message->size, size = strlen(line);
    size -= size > 0 && line[size - 1] == '\n';
    TN_TRY(tn_buffer_append(message, line, size));
    if (size > 0)
        history(keyboard->past_lines, &(HistEvent){0}, H_ENTER, message->data + start);
    is_continuing = size > 0 && line[size - 1] == '\\';
    if (is_continuing)
        message->data[message->size - 1] = '\n';
    return TN_OK;
}

tn_status read_message(terminal *keyboard, tn_buffer *message, bool *has_ended)
{
    interrupted = false;
    message->size = 0;
    *has_ended = false;
    do
        TN_TRY(read_line(keyboard, message, has_ended));
    while (is_continuing);
    return TN_OK;
}

bool was_interrupted(void)
{
    return interrupted;
}
