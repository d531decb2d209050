/* A conversation with a model: setting it up, and checking what goes into it. */
#ifndef CHAT_SESSION_H
#define CHAT_SESSION_H

#include "chat/settings.h"
#include "common/statistics.h"
#include "generate/beam.h"
#include "generate/dialogue.h"

/* Starts as {0}. */
typedef struct session {
    const chat_settings *settings;
    const loaded_model *loaded;
    tn_dialogue dialogue;
    tn_sampler *sampler;
    tn_beam *beam; /* with --beam */
    unsigned escapes;
    uint64_t replies;
    statistics totals;
    char *own_file; /* the conversation's, once it has been saved or loaded */
} session;

/* Says which template it took. */
tn_status open_session(session *talk, const chat_settings *settings,
                       const loaded_model *loaded) TN_CHECKED;
void session_release(session *talk);

/* Goes on from this history, with --system's prompt if it has none. It is left to be released. */
tn_status adopt_history(session *talk, tn_history *history) TN_CHECKED;

/* Applies --too-long, and warns at once of whatever the model will not see. */
tn_status check_message(const session *talk, tn_span message, bool *skip) TN_CHECKED;

#endif
