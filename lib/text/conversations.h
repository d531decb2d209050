/* A JSON record as a conversation. */
#ifndef TEXT_CONVERSATIONS_H
#define TEXT_CONVERSATIONS_H

#include "text/chat.h"
#include "text/json.h"

/* Starts as {0}, and can be used again. Turns point into the record, or into `prompt`. */
typedef struct conversation {
    tn_turn *turns;
    size_t count, capacity;
    bool has_reply;
    tn_buffer prompt;
} conversation;

/* From "messages", or from "instruction", "input" and "output". */
tn_status conversation_read(conversation *talk, const json_t *record) TN_CHECKED;
void conversation_release(conversation *talk);

/* Sends it as one document. */
tn_status conversation_send(const conversation *talk, const tn_chat_style *style,
                            tn_part_sink sink) TN_CHECKED;

#endif
