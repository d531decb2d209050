/* One message in, one reply out. */
#ifndef CHAT_ANSWER_H
#define CHAT_ANSWER_H

#include "chat/session.h"

/* Writes the reply as it is made, and a newline. Ctrl-C, where it is caught, ends it early. */
tn_status answer(session *talk, tn_span message) TN_CHECKED;

#endif
