/* Writing a reply as the engine makes it. */
#include "chat/answer.h"

#include "base/file.h"
#include "base/memory.h"
#include "chat/terminal.h"
#include "common/escape.h"
#include "common/tool.h"

#include <unistd.h>

/* Bypasses stdio, whose buffer would cut characters in two. */
static tn_status show_new_text(const session *talk, tn_request *request, tn_buffer *reply,
                               escaper *screen)
{
    tn_span text;
    TN_SCOPED(tn_buffer) shown = {0};
    TN_TRY_AT(tn_request_read(request, &text.data, &text.size, NULL, NULL, NULL), "%s",
              talk->settings->model.checkpoint);
    TN_TRY(tn_buffer_append(reply, text.data, text.size));
    TN_TRY(append_escaped_piece(screen, &shown, text, talk->escapes,
                                tn_get_number(request, "finished") != 0));
    return tn_write_fully(STDOUT_FILENO, "stdout", shown.data, shown.size);
}

tn_status answer(session *talk, question message, tn_request *request)
{
    TN_SCOPED(tn_buffer) reply = {0};
    escaper screen = {0};
    while (tn_get_number(request, "finished") == 0) {
        if (was_interrupted())
            tn_request_cancel(request);
        else
            TN_TRY(tn_engine_step(talk->settings->model.engine));
        TN_TRY(show_new_text(talk, request, &reply, &screen));
    }
    TN_TRY(tn_write_fully(STDOUT_FILENO, "stdout", "\n", 1));

    size_t dropped = (size_t)tn_get_number(request, "dropped-messages");
    if (!talk->is_plain && strcmp(tn_get(request, "finish-reason"), "length") == 0)
        note("the reply was cut at %.0f tokens; -n allows more", tn_get_number(request, "tokens"));
    if (!talk->is_plain && dropped > 0)
        note("the context is full, so the oldest turns were dropped");
    talk->dropped = tn_min(talk->dropped, message.after) + dropped;
    talk->replies++;
    while (talk->history.count > message.after)
        tn_buffer_release(&talk->history.messages[--talk->history.count].content);
    TN_TRY(tn_history_add(&talk->history, (tn_turn){TN_USER, message.text}));
    return tn_history_add(&talk->history, (tn_turn){TN_ASSISTANT, tn_buffer_span(&reply)});
}
