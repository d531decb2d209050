/* A conversation with a model: setting it up, and putting it to the engine. */
#ifndef CHAT_SESSION_H
#define CHAT_SESSION_H

#include "chat/history.h"
#include "chat/settings.h"

/* Starts as {0}. */
typedef struct session {
    const chat_settings *settings;
    tn_history history;
    size_t dropped; /* its oldest messages, which the model no longer sees */
    bool is_plain;  /* there is no template: the model continues the text */
    unsigned escapes;
    uint64_t replies;
    char *own_file;     /* the conversation's, once it has been saved or loaded */
    tn_buffer attached; /* what /read has put before the next message */
} session;

/* A user's message, which takes the place of all but the first `after` of the history's. */
typedef struct question {
    tn_span text;
    size_t after;
} question;

/* Says which template it took. */
tn_status open_session(session *talk, const chat_settings *settings) TN_CHECKED;
void session_release(session *talk);

/* Goes on from this history, with --system's prompt if it has none. It is left to be released. */
tn_status adopt_history(session *talk, tn_history *history) TN_CHECKED;

/* Replaces the system prompt, unless the new one is refused. */
tn_status set_system_prompt(session *talk, tn_span text) TN_CHECKED;

/* Submits the conversation with a new message, and warns at once of whatever the model will not
 * see. *request is NULL if --too-long skips the message, or after a failure. */
tn_status ask(const session *talk, question message, tn_request **request) TN_CHECKED;

#endif
