/* Streaming detokenization. The end of the text is held back while it may be the start of a stop
 * string, or is part of a UTF-8 character. */
#ifndef GENERATE_REPLY_H
#define GENERATE_REPLY_H

#include "base/bytes.h"

/* Starts as {stops, stop_count}. */
typedef struct tn_reply {
    const tn_span *stops; /* none is empty */
    size_t stop_count;
    bool has_stopped; /* a stop string has appeared; it and what followed are left out */
    tn_buffer text;
    size_t given; /* bytes at its start that have been handed out */
} tn_reply;

/* Adds a token's bytes. `ready` is the text that has become certain, valid until the next call. */
tn_status tn_reply_add(tn_reply *reply, tn_span piece, tn_span *ready) TN_CHECKED;

/* When no more will come: what was held back, but for a character that was never finished. */
tn_span tn_reply_rest(const tn_reply *reply);

void tn_reply_release(tn_reply *reply);

#endif
