/* libedit, and the signals that concern it. Its own handlers are not used: they pass each signal on
 * to the whole process group.
 *
 * In bracketed paste mode a terminal sends markers around what is pasted. The mode stays on during
 * replies, so that a block pasted ahead is whole too. */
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
static bool is_continuing, began_with_paste;
static int paste_screen = -1; /* the descriptor of a terminal that can bracket pastes */

static void bracket_pastes(bool is_on)
{
    const char *request = is_on ? "\033[?2004h" : "\033[?2004l";
    if (paste_screen < 0 || tcgetpgrp(STDIN_FILENO) != getpgrp())
        return;
    ssize_t written __attribute__((unused)) = write(paste_screen, request, strlen(request));
}

static void record_signal(int number)
{
    int interrupted_errno = errno;
    if (number == SIGINT)
        interrupted = true;
    if (number == SIGCONT)
        bracket_pastes(true);
    ssize_t written __attribute__((unused)) = write(signal_pipe[1], &(char){(char)number}, 1);
    errno = interrupted_errno;
}

/* SIGTSTP's own action is taken within its handler, which is put back afterwards. */
static void restore_and_stop(int number)
{
    int interrupted_errno = errno;
    struct sigaction handler;
    bracket_pastes(false);
    sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, &handler);
    raise(number);
    sigaction(number, &handler, NULL);
    bracket_pastes(true);
    errno = interrupted_errno;
}

static void restore_and_die(int number)
{
    bracket_pastes(false);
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
    static const int noted[] = {SIGINT, SIGWINCH, SIGCONT};
    static const int fatal[] = {SIGTERM, SIGHUP, SIGQUIT, SIGPIPE};
    for (size_t i = 0; i < TN_COUNT(noted); i++)
        sigaction(noted[i],
                  &(struct sigaction){.sa_handler = record_signal, .sa_flags = SA_RESTART}, NULL);
    for (size_t i = 0; i < TN_COUNT(fatal); i++)
        if (signal(fatal[i], restore_and_die) == SIG_IGN)
            signal(fatal[i], SIG_IGN);
    struct sigaction stop = {.sa_handler = restore_and_stop, .sa_flags = SA_RESTART | SA_NODEFER};
    if (signal(SIGTSTP, SIG_IGN) != SIG_IGN)
        sigaction(SIGTSTP, &stop, NULL);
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

/* As libedit wants it: 1 for a byte, 0 at the end, -1 to give up the line. */
static int read_byte(EditLine *editor, char *byte)
{
    while (!interrupted) {
        struct pollfd sources[] = {{STDIN_FILENO, POLLIN}, {signal_pipe[0], POLLIN}};
        if (poll(sources, TN_COUNT(sources), -1) >= 0 && !sources[1].revents)
            return read(STDIN_FILENO, byte, 1) == 1;
        handle_signals(editor);
    }
    return -1;
}

/* Whether the byte completes a character. What is not UTF-8 is dropped. */
static bool decode_byte(mbstate_t *state, char byte, wchar_t *character)
{
    size_t size = mbrtowc(character, &byte, 1, state);
    if (size == (size_t)-1)
        *state = (mbstate_t){0};
    return size <= 1;
}

static int read_character(EditLine *editor, wchar_t *character)
{
    mbstate_t state = {0};
    for (char byte;;) {
        int result = read_byte(editor, &byte);
        if (result != 1 || decode_byte(&state, byte, character))
            return result;
    }
}

/* What comes before the marker that closes a paste. A CR, an LF or a pair of them is a newline: the
 * terminal's modes may have swapped the two. */
static tn_status read_paste(EditLine *editor, tn_buffer *text)
{
    static const char closing[] = "\033[201~";
    const size_t size = sizeof closing - 1;
    char byte, unpaired = 0;
    while (text->size < size || memcmp(text->data + text->size - size, closing, size) != 0) {
        if (read_byte(editor, &byte) != 1)
            return tn_fail(TN_ERROR_DATA, "the paste was cut short");
        bool is_newline = byte == '\r' || byte == '\n';
        bool is_second = is_newline && unpaired && byte != unpaired;
        unpaired = is_newline && !is_second ? byte : 0;
        if (byte != '\0' && !is_second)
            TN_TRY(tn_buffer_append(text, is_newline ? "\n" : &byte, 1));
    }
    text->data[text->size -= size] = '\0';
    return TN_OK;
}

/* Bound to the marker that opens a paste, so that no character of it is taken as a key. */
static unsigned char insert_paste(EditLine *editor, wint_t key __attribute__((unused)))
{
    TN_SCOPED(tn_buffer) text = {0};
    if (read_paste(editor, &text) != TN_OK)
        return CC_ERROR;
    const LineInfoW *line = el_wline(editor);
    const char *newline = strchr(text.data, '\n');
    began_with_paste |= line->cursor == line->buffer && !is_continuing && newline && newline[1];
    mbstate_t state = {0};
    wchar_t character[2] = {0};
    for (size_t i = 0; i < text.size; i++)
        if (decode_byte(&state, text.data[i], character))
            el_winsertstr(editor, character);
    return CC_REFRESH;
}

/* With vi's keys, a binding that starts with Escape would hold up that key. */
static void accept_pastes(EditLine *editor, int screen)
{
    const char *keys = "", *type = getenv("TERM");
    int is_editing = 0;
    el_get(editor, EL_EDITOR, &keys);
    el_get(editor, EL_EDITMODE, &is_editing);
    if (!is_editing || strcmp(keys, "emacs") != 0 || !isatty(screen) || !type ||
        strcmp(type, "dumb") == 0)
        return;
    el_wset(editor, EL_ADDFN, L"insert-paste", L"Insert a bracketed paste", insert_paste);
    el_set(editor, EL_BIND, "\033[200~", "insert-paste", NULL);
    paste_screen = screen;
    bracket_pastes(true);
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
    accept_pastes(keyboard->editor, fileno(screen));
    return TN_OK;
}

void terminal_release(terminal *keyboard)
{
    bracket_pastes(false);
    paste_screen = -1;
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
    interrupted = began_with_paste = false;
    message->size = 0;
    *has_ended = false;
    do
        TN_TRY(read_line(keyboard, message, has_ended));
    while (is_continuing);
    return TN_OK;
}

bool starts_with_pasted_lines(void)
{
    return began_with_paste;
}

bool was_interrupted(void)
{
    return interrupted;
}
