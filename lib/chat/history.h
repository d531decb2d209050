/* The turns of a conversation that is going on, as text, and their file. */
#ifndef CHAT_HISTORY_H
#define CHAT_HISTORY_H

#include "chat/turn.h"

typedef struct tn_message {
    tn_speaker speaker;
    tn_buffer content;
} tn_message;

/* Starts as {0}. */
typedef struct tn_history {
    tn_buffer system; /* data is NULL for none */
    tn_message *messages;
    size_t count, capacity;
} tn_history;

void tn_history_release(tn_history *history);

/* A system's turn that comes before any other becomes the system prompt. */
tn_status tn_history_add(tn_history *history, tn_turn turn) TN_CHECKED;

/* Removes the oldest `count` messages. The system prompt stays. */
void tn_history_forget(tn_history *history, size_t count);

static inline tn_turn tn_history_turn(const tn_history *history, size_t index)
{
    return (tn_turn){history->messages[index].speaker,
                     tn_buffer_span(&history->messages[index].content)};
}

/* The file is one JSON line of "messages", as training takes them. JSON cannot hold a byte that is
 * not UTF-8, so each becomes U+FFFD. */
tn_status tn_history_save(const tn_history *history, const char *path) TN_CHECKED;

#endif
