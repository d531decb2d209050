/* The commands that begin with a slash. */
#ifndef CHAT_COMMANDS_H
#define CHAT_COMMANDS_H

#include "chat/session.h"

/* `line` starts with the slash, and is cut up. A command that fails changes nothing. */
tn_status run_command(session *talk, char *line, bool *quits) TN_CHECKED;

#endif
