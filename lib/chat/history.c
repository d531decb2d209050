/* Keeping, saving and loading a conversation. */
#include "chat/history.h"

#include "base/file.h"
#include "base/json.h"
#include "base/memory.h"

void tn_history_release(tn_history *history)
{
    tn_history_forget(history, history->count);
    free(history->messages);
    tn_buffer_release(&history->system);
    *history = (tn_history){0};
}

tn_status tn_history_add(tn_history *history, tn_turn turn)
{
    if (turn.speaker == TN_SYSTEM && history->count == 0 && !history->system.data)
        return tn_buffer_append(&history->system, turn.content.data, turn.content.size);
    tn_message message = {turn.speaker};
    TN_TRY(TN_RESERVE(history->messages, history->capacity, history->count + 1));
    TN_TRY(tn_buffer_append(&message.content, turn.content.data, turn.content.size));
    history->messages[history->count++] = message;
    return TN_OK;
}

void tn_history_forget(tn_history *history, size_t count)
{
    for (size_t i = 0; i < count; i++)
        tn_buffer_release(&history->messages[i].content);
    history->count -= count;
    for (size_t i = 0; i < history->count; i++)
        history->messages[i] = history->messages[i + count];
}

static tn_status print_message(tn_buffer *line, bool is_first, tn_turn turn)
{
    TN_TRY(tn_json_print(line, "%s{'role': '%s', 'content': ", is_first ? "" : ", ",
                         tn_speaker_name(turn.speaker)));
    TN_TRY(tn_json_quote(line, turn.content));
    return tn_json_print(line, "}");
}

tn_status tn_history_save(const tn_history *history, const char *path)
{
    TN_SCOPED(tn_buffer) line = {0};
    TN_TRY(tn_json_print(&line, "{'messages': ["));
    if (history->system.data)
        TN_TRY(print_message(&line, true, (tn_turn){TN_SYSTEM, tn_buffer_span(&history->system)}));
    for (size_t i = 0; i < history->count; i++)
        TN_TRY(print_message(&line, i == 0 && !history->system.data, tn_history_turn(history, i)));
    TN_TRY(tn_json_print(&line, "]}\n"));
    return tn_write_file(path, line.data, line.size);
}
