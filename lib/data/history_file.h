/* Loading a chat's history from a file of records. */
#ifndef DATA_HISTORY_FILE_H
#define DATA_HISTORY_FILE_H

#include "chat/history.h"

/* Into an empty history. The file must hold one conversation, in any form that training takes. */
tn_status tn_history_load(tn_history *history, const char *path) TN_CHECKED;

#endif
