/* One turn of a conversation. */
#ifndef CHAT_TURN_H
#define CHAT_TURN_H

#include "base/json.h"

typedef enum tn_speaker {
    TN_SYSTEM,
    TN_USER,
    TN_ASSISTANT,
    TN_TOOL,
    TN_SPEAKERS,
} tn_speaker;

static inline const char *tn_speaker_name(tn_speaker speaker)
{
    static const char *const names[TN_SPEAKERS] = {"system", "user", "assistant", "tool"};
    return names[speaker];
}

tn_status tn_speaker_named(tn_span role, tn_speaker *speaker) TN_CHECKED;

typedef struct tn_turn {
    tn_speaker speaker;
    tn_span content;
    bool is_given;         /* even a reply is then no target */
    const tn_json *fields; /* if present, a message with more keys, such as "tool_calls" */
} tn_turn;

/* Tables and Arrow files fill a key that a record lacks with one of these. */
static inline bool tn_is_filler(const tn_json *value)
{
    if (json_is_string(value))
        return json_span(value).size == 0 || tn_span_equal(json_span(value), tn_span_of("[]"));
    return !value || (json_is_array(value) && json_array_size(value) == 0);
}

static inline bool tn_calls_tools(const tn_json *message)
{
    return !tn_is_filler(json_at(message, "tool_calls"));
}

#endif
