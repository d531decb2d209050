/* A record, in any of the usual layouts of chat data, as a conversation. tok(1) lists them. */
#ifndef CHAT_CONVERSATIONS_H
#define CHAT_CONVERSATIONS_H

#include "chat/template.h"

/* Starts as {0}, and can be used again. */
typedef struct conversation {
    /* A list in OpenAI's layout, as chat templates take it. Each "role" is a speaker's name and
     * each "content" a string; a message's other keys are kept. */
    tn_json *messages;
    tn_turn *turns; /* the same, pointing into it */
    size_t count, capacity;
    bool has_reply;       /* that is to be learned */
    const tn_json *tools; /* the record's, or NULL */
    /* If present, "tools" and a message's other keys count as used where it mentions them. */
    const tn_chat_template *template;

    /* The keys that were not used, in all the records so far: as a set, and as "a", "b". */
    tn_json *unused;
    tn_buffer unused_names;
    tn_buffer content;
} conversation;

void conversation_release(conversation *talk);

/* Whether a value is one message, and not a whole conversation. */
bool conversation_is_message(const tn_json *value);

/* Whether conversation_read knows which layout a record has. */
bool conversation_has_layout(const tn_json *record);

/* Takes away the turns. */
tn_status conversation_clear(conversation *talk) TN_CHECKED;
tn_status conversation_add(conversation *talk, tn_speaker speaker, tn_span content) TN_CHECKED;

/* Replaces the turns with those of a record, or of a list of messages. If `system` has data, it
 * opens a conversation that has no system prompt of its own. */
tn_status conversation_read(conversation *talk, const tn_json *record, tn_span system) TN_CHECKED;

/* The same for a record of preference data, with its reply `side`: "chosen" or "rejected". */
tn_status conversation_read_side(conversation *talk, const tn_json *record, tn_span system,
                                 const char *side) TN_CHECKED;

/* Adds what a record has under `key`: a text, a message, or a list of messages. */
tn_status conversation_add_reply(conversation *talk, const tn_json *record,
                                 const char *key) TN_CHECKED;

/* Says that the caller uses a key, so that it is never among the unused. */
tn_status conversation_excuse(conversation *talk, const char *key) TN_CHECKED;

static inline tn_chat conversation_chat(const conversation *talk)
{
    return (tn_chat){talk->turns, talk->count, talk->tools};
}

#endif
