/* Stopping on a signal, but only after the unfinished files have been removed. */
#ifndef SHARD_STOP_H
#define SHARD_STOP_H

#include "base/error.h"

/* From now on a signal to stop is recorded, and makes a read that waits on stdin fail. */
void defer_stop_signals(void);

/* Fails once such a signal has come. */
tn_status check_stop_signals(void) TN_CHECKED;

/* Dies of the signal, if one has come. */
void obey_stop_signals(void);

#endif
