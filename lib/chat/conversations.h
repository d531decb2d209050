/* A JSON record as a conversation. */
#ifndef CHAT_CONVERSATIONS_H
#define CHAT_CONVERSATIONS_H

#include "base/json.h"
#include "chat/chat.h"

/* Starts as {0}, and can be used again. Turns point into the record, or into `prompt`. */
typedef struct conversation {
    tn_turn *turns;
    size_t count, capacity;
    bool has_reply;
    tn_buffer prompt;
} conversation;

/* From "messages", or from "instruction", "input" and "output". */
tn_status conversation_read(conversation *talk, const tn_json *record) TN_CHECKED;
void conversation_release(conversation *talk);

/* Sends it as one document. */
tn_status conversation_send(const conversation *talk, const tn_chat_style *style,
                            tn_chunk_sink sink) TN_CHECKED;

#endif
