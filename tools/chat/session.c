/* Setting up a conversation, and putting it to the engine. */
#include "chat/session.h"

#include "base/memory.h"
#include "common/escape.h"
#include "common/tool.h"

#include <unistd.h>

/* The system prompt, the history from `first` on, and the new message. The first and the last are
 * left out if they have no data. */
static tn_status submit(const session *talk, tn_span system, size_t first, question message,
                        tn_request **request)
{
    size_t capacity = message.after - first + 2, count = 0;
    TN_FREED const char **roles = NULL, **texts = NULL;
    TN_FREED size_t *sizes = NULL;
    TN_TRY(TN_ALLOC(roles, capacity));
    TN_TRY(TN_ALLOC(texts, capacity));
    TN_TRY(TN_ALLOC(sizes, capacity));
    for (size_t i = 0; i < capacity; i++) {
        tn_turn turn = {TN_USER, message.text};
        if (i == 0)
            turn = (tn_turn){TN_SYSTEM, system};
        else if (i + 1 < capacity)
            turn = tn_history_turn(&talk->history, first + i - 1);
        roles[count] = tn_speaker_name(turn.speaker);
        texts[count] = turn.content.data;
        sizes[count] = turn.content.size;
        count += turn.content.data != NULL;
    }
    return tn_engine_submit_chat(talk->settings->model.engine, roles, texts, sizes, count, request);
}

static void warn_of_unknown(const tn_request *request, const char *name)
{
    double bytes = tn_get_number(request, "unknown-bytes");
    if (bytes > 0)
        warn("bytes of the %s left out because the vocabulary has no token for them: %.0f", name,
             bytes);
}

/* A conversation with no message shows whether the template can be followed. */
static tn_status choose_template(session *talk)
{
    tn_engine *engine = talk->settings->model.engine;
    bool is_auto = strcmp(tn_get(engine, "template"), "auto") == 0;
    bool is_base = is_auto && tn_get_number(engine, "has-template") == 0;
    TN_OWNED(tn_request) *trial = NULL;
    tn_status status = tn_engine_submit_chat(engine, NULL, NULL, NULL, 0, &trial);
    if (status == TN_ERROR_UNSUPPORTED && is_auto) {
        if (!is_base)
            warn("%s; --template chooses another", tn_error_message());
        TN_TRY(tn_set(engine, "template", "none"));
        status = tn_engine_submit_chat(engine, NULL, NULL, NULL, 0, &trial);
    }
    TN_TRY(status);
    const char *name = tn_get(trial, "template");
    talk->is_plain = strcmp(name, "none") == 0;
    note("%susing %s", is_base ? "the model has no chat template; " : "",
         talk->is_plain                ? "plain continuation: the model goes on from what you type"
         : strcmp(name, "chatml") == 0 ? "ChatML"
         : strcmp(name, "transcript") == 0 ? "a transcript (User: ..., Assistant: ...)"
         : is_auto                         ? "the model's chat template"
                                           : "the template in the file");
    return TN_OK;
}

tn_status open_session(session *talk, const chat_settings *settings)
{
    bool is_watched = isatty(STDIN_FILENO) || isatty(STDOUT_FILENO);
    *talk =
        (session){settings, .escapes = ESCAPE_UNPRINTABLE | (is_watched ? 0 : ESCAPE_SEPARATORS)};
    TN_TRY(choose_template(talk));
    /* A person can stop a reply. A plain continuation would hardly ever end by itself. */
    if (isatty(STDIN_FILENO) && !talk->is_plain && !settings->keeps_token_limit)
        TN_TRY(tn_set(settings->model.engine, "tokens", "inf"));
    TN_SCOPED(tn_history) empty = {0};
    return adopt_history(talk, &empty);
}

void session_release(session *talk)
{
    tn_history_release(&talk->history);
    free(talk->own_file);
    tn_buffer_release(&talk->attached);
}

static tn_span system_prompt_of(const tn_history *history)
{
    return (tn_span){history->system.data, history->system.size};
}

static tn_status try_system_prompt(const session *talk, tn_span text)
{
    TN_OWNED(tn_request) *trial = NULL;
    TN_TRY(submit(talk, text, 0, (question){0}, &trial));
    warn_of_unknown(trial, "system prompt");
    return TN_OK;
}

tn_status set_system_prompt(session *talk, tn_span text)
{
    tn_buffer copy = {0};
    TN_TRY(try_system_prompt(talk, text));
    TN_TRY(tn_buffer_append(&copy, text.data, text.size));
    tn_buffer_release(&talk->history.system);
    talk->history.system = copy;
    return TN_OK;
}

tn_status adopt_history(session *talk, tn_history *history)
{
    if (talk->settings->has_system && !history->system.data) {
        const char *system = tn_get(talk->settings->model.engine, "system");
        TN_TRY(tn_buffer_append(&history->system, system, strlen(system)));
    }
    TN_TRY(try_system_prompt(talk, system_prompt_of(history)));
    tn_history old = talk->history;
    talk->history = *history;
    talk->dropped = 0;
    *history = old;
    return TN_OK;
}

tn_status ask(const session *talk, question message, tn_request **result)
{
    tn_length_check length = talk->settings->model.lengths;
    TN_OWNED(tn_request) *request = NULL;
    bool skip;
    *result = NULL;
    TN_TRY(set_index(&talk->settings->model, talk->replies));
    TN_TRY(submit(talk, system_prompt_of(&talk->history), tn_min(talk->dropped, message.after),
                  message, &request));
    warn_of_unknown(request, "message");
    TN_TRY(check_prompt_length(&length, request, &skip));
    warn_of_lengths(&length, "message");
    if (!skip)
        *result = TN_TAKE(request);
    return TN_OK;
}
