/* chat: talk with a trained model. */
#include "chat/answer.h"
#include "chat/commands.h"
#include "chat/terminal.h"
#include "common/lines.h"
#include "common/tool.h"

#include <inttypes.h>
#include <unistd.h>

/* A message that is refused does not end a person's conversation. */
static tn_status take_message(session *talk, tn_span message)
{
    bool skip;
    if (check_message(talk, message, &skip) != TN_OK) {
        warn("%s", tn_error_message());
        return TN_OK;
    }
    return skip ? TN_OK : answer(talk, message);
}

static tn_status talk_with_person(session *talk)
{
    TN_SCOPED(terminal) keyboard = {0};
    TN_SCOPED(tn_buffer) typed = {0};
    TN_TRY(open_terminal(&keyboard));
    note("/help lists the commands, Ctrl-C stops a reply, and Ctrl-D leaves");
    for (bool has_ended = false; !has_ended;) {
        TN_TRY(read_message(&keyboard, &typed, &has_ended));
        tn_span text = tn_buffer_span(&typed);
        if (tn_span_is_blank(text))
            continue;
        bool has_slash = text.data[0] == '/';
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
    TN_TRY(refuse_token_stream(input, "a token stream, not text; leave out tok"));
    for (;;) {
        tn_span line;
        TN_TRY(read_record_line(input, &line));
        if (!line.data)
            return TN_OK;
        bool skip = tn_span_is_blank(line);
        if (!skip)
            TN_TRY_AT(check_message(talk, line, &skip), "stdin:%" PRIu64,
                      tn_input_line_number(input));
        TN_TRY(skip ? print("\n") : answer(talk, line));
        TN_TRY(flush_output());
        tn_dialogue_forget_dropped(&talk->dialogue);
    }
}

static tn_status run(int argc, char **argv)
{
    chat_settings settings;
    TN_TRY(read_settings(argc, argv, &settings));
    TN_SCOPED(loaded_model) loaded = {0};
    TN_TRY(load_model(settings.checkpoint, &settings.device, VERIFY_IF_QUICK, &loaded));
    if (loaded.model->config.has_encoder)
        return tn_fail(TN_ERROR_UNSUPPORTED,
                       "%s: is an encoder-decoder, which translates; use sample", loaded.path);
    TN_TRY(settle_context(&loaded, &settings.context));
    TN_SCOPED(session) talk = {0};
    TN_TRY(open_session(&talk, &settings, &loaded));
    TN_TRY(isatty(STDIN_FILENO) ? talk_with_person(&talk) : talk_with_pipe(&talk));
    if (settings.stats)
        report_statistics(&talk.totals, settings.seed);
    return TN_OK;
}

int main(int argc, char **argv)
{
    return tool_main(argc, argv, run);
}
