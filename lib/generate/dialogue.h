/* Choosing the messages of a conversation that fit the context, and encoding them as a prompt.
 *
 * A conversation is text, and is encoded anew for each reply, so the model sees just what it would
 * after loading a saved file, or in another program. When the context is full, the oldest exchanges
 * are dropped whole until half of the room is free, so that the rest is seldom prefilled again. */
#ifndef GENERATE_DIALOGUE_H
#define GENERATE_DIALOGUE_H

#include "chat/history.h"
#include "chat/template.h"

/* Starts with its first five members and its history. */
typedef struct tn_dialogue {
    tn_encoder *encoder;
    size_t context;
    uint32_t start_token;       /* stands for a prompt that would be empty */
    tn_chat_template *template; /* shared */
    tn_chat_format format;      /* the template's, as a property */
    tn_history history;
    tn_ids reply; /* its tokens so far; needed only while there are exchanges to drop */

    /* Set by encoding. */
    size_t dropped;      /* the oldest messages, which the model no longer sees */
    size_t head_length;  /* the system prompt's tokens */
    size_t least_length; /* those, the last message's, and the reply's with its opening */
} tn_dialogue;

void tn_dialogue_release(tn_dialogue *dialogue);

/* Replaces the ids by the system prompt, the messages that fit, and the reply; or by none if there
 * is no message. The last message always stays, so they may still be more than the context. Fails
 * if the system prompt leaves less than a quarter of the context. */
tn_status tn_dialogue_encode(tn_dialogue *dialogue, tn_ids *ids) TN_CHECKED;

static inline bool tn_dialogue_can_drop(const tn_dialogue *dialogue)
{
    return dialogue->dropped + 1 < dialogue->history.count;
}

#endif
