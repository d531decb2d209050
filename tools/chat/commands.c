/* /reset, /save, /load and the rest. */
#include "chat/commands.h"

#include "base/memory.h"
#include "chat/answer.h"
#include "common/escape.h"
#include "common/lines.h"
#include "common/tool.h"
#include "data/history_file.h"
#include "data/stream.h"

#include <stdio.h>
#include <sys/stat.h>

static const char DEFAULT_FILE[] = "chat.json";

/* The name is a file's even if it is "-", and may begin with the home folder as in a shell. */
static tn_status path_of(const session *talk, const char *name, char **path)
{
    const char *home = getenv("HOME");
    if (name[0] == '\0')
        return tn_format(path, "%s", talk->own_file ? talk->own_file : DEFAULT_FILE);
    if (home && strncmp(name, "~/", 2) == 0)
        return tn_format(path, "%s%s", home, name + 1);
    return tn_format(path, "%s%s", strcmp(name, "-") == 0 ? "./" : "", name);
}

static void set_own_file(session *talk, char *path)
{
    free(talk->own_file);
    talk->own_file = path;
}

static tn_status reset(session *talk, const char *name)
{
    if (name[0] != '\0')
        return tn_fail(TN_ERROR_ARGUMENT, "/reset takes nothing after it");
    tn_history_forget(&talk->history, talk->history.count);
    talk->dropped = 0;
    talk->attached.size = 0;
    set_own_file(talk, NULL);
    note("a new conversation begins");
    return TN_OK;
}

static tn_status retry(session *talk, const char *argument)
{
    if (argument[0] != '\0')
        return tn_fail(TN_ERROR_ARGUMENT, "/retry takes nothing after it");
    size_t count = talk->history.count;
    while (count > 0 && talk->history.messages[count - 1].speaker != TN_USER)
        count--;
    if (count == 0)
        return tn_fail(TN_ERROR_ARGUMENT, "there is no message to answer again");
    tn_span last = tn_history_turn(&talk->history, count - 1).content;
    TN_SCOPED(tn_buffer) copy = {0};
    TN_TRY(tn_buffer_append(&copy, last.data, last.size));
    question message = {tn_buffer_span(&copy), count - 1};
    TN_OWNED(tn_request) *request = NULL;
    TN_TRY(ask(talk, message, &request));
    return request ? answer(talk, message, request) : TN_OK;
}

static tn_status set_or_show_system(session *talk, const char *text)
{
    if (text[0] != '\0') {
        TN_TRY(set_system_prompt(talk, tn_span_of(text)));
        note("the system prompt is set");
        return TN_OK;
    }
    TN_SCOPED(tn_buffer) shown = {0};
    TN_TRY(append_escaped(&shown, tn_buffer_span(&talk->history.system), ESCAPE_UNPRINTABLE));
    fprintf(stderr, "%s\n", shown.data ? shown.data : "(no system prompt is set)");
    return TN_OK;
}

/* Ctrl-C would not end a wait for a pipe or a device. */
static tn_status path_to_read(const session *talk, const char *name, char **path)
{
    struct stat about;
    TN_TRY(path_of(talk, name, path));
    if (stat(*path, &about) == 0 && !S_ISREG(about.st_mode))
        return tn_fail(TN_ERROR_ARGUMENT, "%s: is not a regular file", *path);
    return TN_OK;
}

static tn_status attach(session *talk, const char *name)
{
    if (name[0] == '\0')
        return tn_fail(TN_ERROR_ARGUMENT, "/read needs the name of a file");
    TN_FREED char *path = NULL;
    TN_OWNED(tn_input) *input = NULL;
    TN_SCOPED(tn_buffer) text = {0};
    TN_TRY(path_to_read(talk, name, &path));
    TN_TRY(tn_input_open(path, TN_INPUT_TEXT, &input));
    TN_TRY(tn_refuse_stream(input, "a token stream, not text"));
    TN_TRY(tn_input_expect_text(input));
    TN_TRY(read_as_message(input, &text));
    if (tn_span_is_blank(tn_buffer_span(&text)))
        return tn_fail(TN_ERROR_DATA, "%s: has no text", path);
    TN_TRY(tn_buffer_append(&talk->attached, "\n\n", talk->attached.size > 0 ? 2 : 0));
    TN_TRY(tn_buffer_append(&talk->attached, text.data, text.size));
    note("%s goes before your next message; Enter sends it alone", path);
    return TN_OK;
}

static tn_status save_over(session *talk, const char *name)
{
    TN_FREED char *path = NULL;
    TN_TRY(path_of(talk, name, &path));
    if (talk->history.count == 0)
        return tn_fail(TN_ERROR_ARGUMENT, "there is nothing to save yet");
    TN_TRY(tn_history_save(&talk->history, path));
    note("saved %zu turns to %s", talk->history.count, path);
    set_own_file(talk, TN_TAKE(path));
    return TN_OK;
}

static tn_status save(session *talk, const char *name)
{
    TN_FREED char *path = NULL;
    struct stat about;
    TN_TRY(path_of(talk, name, &path));
    bool is_own = talk->own_file && strcmp(path, talk->own_file) == 0;
    if (!is_own && lstat(path, &about) == 0)
        return tn_fail(TN_ERROR_ARGUMENT,
                       "%s: exists; name another file, or replace it with /save!", path);
    return save_over(talk, name);
}

static tn_status load(session *talk, const char *name)
{
    TN_FREED char *path = NULL;
    TN_SCOPED(tn_history) history = {0};
    TN_TRY(path_to_read(talk, name, &path));
    TN_TRY(tn_history_load(&history, path));
    TN_TRY_AT(adopt_history(talk, &history), "%s", path);
    note("loaded %zu turns from %s", talk->history.count, path);
    set_own_file(talk, TN_TAKE(path));
    return TN_OK;
}

static const struct {
    const char *name;
    tn_status (*run)(session *talk, const char *argument); /* NULL ends the program */
    const char *help;
} commands[] = {
    {"/retry", retry, "replace the last reply with a new one"},
    {"/read", attach, "put a file's text before the next message"},
    {"/system", set_or_show_system, "change the system prompt, or with no text show it"},
    {"/reset", reset, "begin again, with the same system prompt"},
    {"/save", save, "write the conversation to a file (default: chat.json)"},
    {"/save!", save_over, "likewise, even over another file"},
    {"/load", load, "go on from the conversation in a file"},
    {"/quit", NULL, "leave, as Ctrl-D does"},
};

static void show_help(void)
{
    for (size_t i = 0; i < TN_COUNT(commands); i++)
        fprintf(stderr, "  %-8s %s\n", commands[i].name, commands[i].help);
    fputs("Ctrl-C stops a reply. A line that ends in \\ goes on; // begins a message with /.\n",
          stderr);
}

tn_status run_command(session *talk, char *line, bool *quits)
{
    static const char blanks[] = " \t\n";
    for (size_t size = strlen(line); strchr(blanks, line[size - 1]); size--)
        line[size - 1] = '\0';
    char *name_end = line + strcspn(line, blanks);
    const char *argument = name_end + strspn(name_end, blanks);
    *name_end = '\0';

    for (size_t i = 0; i < TN_COUNT(commands); i++) {
        if (strcmp(line, commands[i].name) != 0)
            continue;
        *quits = !commands[i].run;
        return *quits ? TN_OK : commands[i].run(talk, argument);
    }
    if (strcmp(line, "/help") != 0)
        return tn_fail(TN_ERROR_ARGUMENT, "%s is no command; /help lists them", line);
    show_help();
    return TN_OK;
}
