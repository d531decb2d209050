/* Signals that ask a tool to stop, which it does once its work is safe or cleared away. */
#ifndef COMMON_SIGNALS_H
#define COMMON_SIGNALS_H

#include "base/error.h"

/* For work that is kept: from now on SIGINT, SIGTERM and SIGUSR1 are only recorded. */
void catch_stop_signals(void);

/* The first of them to arrive, or 0. */
int caught_signal(void);

/* For work that is thrown away: from now on those and SIGHUP make check_stop_signals fail, and also
 * a read that waits on stdin, whose producer the signal may not have reached. Cleanup then removes
 * the unfinished files, and the failure is not reported. */
void defer_stop_signals(void);
tn_status check_stop_signals(void) TN_CHECKED;

/* For tool_main. The first dies of a deferred signal, if one has come. The second gives 0, or 128
 * plus the signal that was caught. */
void obey_deferred_signal(void);
int exit_status_after_signals(void);

#endif
