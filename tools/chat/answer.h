/* One message in, one reply out. */
#ifndef CHAT_ANSWER_H
#define CHAT_ANSWER_H

#include "chat/session.h"

/* Runs the request that `ask` made for the message, and adds both to the history. Writes the reply
 * as it is made, and a newline. Ctrl-C, where it is caught, ends it early. */
tn_status answer(session *talk, question message, tn_request *request) TN_CHECKED;

#endif
