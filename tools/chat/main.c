/* chat: talk with a trained model. */
#include "chat/answer.h"
#include "chat/commands.h"
#include "chat/terminal.h"
#include "common/lines.h"
#include "common/tool.h"
#include "data/stream.h"

#include <inttypes.h>
#include <unistd.h>

/* A message that is refused does not end a person's conversation. */
static tn_status take_message(session *talk, tn_span typed)
{
    TN_SCOPED(tn_buffer) text = talk->attached;
    talk->attached = (tn_buffer){0};
    if (!tn_span_is_blank(typed)) {
        TN_TRY(tn_buffer_append(&text, "\n\n", text.size > 0 ? 2 : 0));
        TN_TRY(tn_buffer_append(&text, typed.data, typed.size));
    }
    if (text.size == 0)
        return TN_OK;
    question message = {tn_buffer_span(&text), talk->history.count};
    TN_OWNED(tn_request) *request = NULL;
    if (ask(talk, message, &request) != TN_OK)
        warn("%s", tn_error_message());
    return request ? answer(talk, message, request) : TN_OK;
}

static tn_status talk_with_person(session *talk)
{
    TN_SCOPED(terminal) keyboard = {0};
    TN_SCOPED(tn_buffer) typed = {0};
    TN_TRY(open_terminal(&keyboard));
    note("/help lists the commands, Ctrl-C stops a reply, and Ctrl-D leaves");
    for (bool has_ended = false; !has_ended;) {
        TN_TRY(read_message(&keyboard, &typed, &has_ended));
        if (has_ended || was_interrupted())
            continue;
        tn_span text = tn_buffer_span(&typed);
        bool has_slash = text.data[0] == '/' && !starts_with_pasted_lines();
        if (!has_slash || text.data[1] == '/')
            TN_TRY(take_message(talk, (tn_span){text.data + has_slash, text.size - has_slash}));
        else if (run_command(talk, typed.data, &has_ended) != TN_OK)
            warn("%s", tn_error_message());
    }
    return TN_OK;
}

/* No line is a command here, so data can neither read nor write a file. */
static tn_status talk_with_pipe(session *talk)
{
    TN_OWNED(tn_input) *input = NULL;
    TN_TRY(tn_input_open("-", TN_INPUT_TEXT, &input));
    TN_TRY(tn_refuse_stream(input, "a token stream, not text; leave out tok"));
    for (;;) {
        tn_span line;
        TN_TRY(read_record_line(input, &line));
        if (!line.data)
            return TN_OK;
        TN_OWNED(tn_request) *request = NULL;
        question message = {line, talk->history.count};
        if (!tn_span_is_blank(line))
            TN_TRY_AT(ask(talk, message, &request), "stdin:%" PRIu64, tn_input_line_number(input));
        TN_TRY(request ? answer(talk, message, request) : print("\n"));
        TN_TRY(flush_output());
        tn_history_forget(&talk->history, talk->dropped);
        talk->dropped = 0;
    }
}

static tn_status run(int argc, char **argv)
{
    TN_SCOPED(chat_settings) settings = {0};
    TN_TRY(read_settings(argc, argv, &settings));
    TN_SCOPED(session) talk = {0};
    TN_TRY(open_session(&talk, &settings));
    TN_TRY(isatty(STDIN_FILENO) ? talk_with_person(&talk) : talk_with_pipe(&talk));
    return settings.stats ? report_statistics(&settings.model) : TN_OK;
}

int main(int argc, char **argv)
{
    return tool_main(argc, argv, run);
}
