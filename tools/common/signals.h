/* Signals that ask a tool to stop, which it does once its work is safe or cleared away. */
#ifndef COMMON_SIGNALS_H
#define COMMON_SIGNALS_H

#include "base/error.h"

/* For work that is kept: from now on SIGINT, SIGTERM and SIGUSR1 are only recorded. */
void catch_stop_signals(void);

/* For work that takes a while to save: the same for every signal that would end us from outside,
 * SIGPIPE among them. Unless it is NULL, `acknowledgement` is said on the first SIGINT. The second
 * ends us at once. */
void catch_ending_signals(const char *acknowledgement);

/* The first of them to arrive, or 0. */
int caught_signal(void);

/* For work that is thrown away: from now on those and SIGHUP make check_stop_signals fail, and also
 * a read that waits on stdin, whose producer the signal may not have reached. Cleanup then removes
 * the unfinished files, and the failure is not reported. */
void defer_stop_signals(void);
tn_status check_stop_signals(void) TN_CHECKED;

/* For tool_main: reading a mapped file that was cut short becomes a message and status 1. */
void report_truncated_mappings(void);

/* For tool_main. The first dies of a deferred signal, if one has come. The second gives 0, or 128
 * plus the signal that was caught. */
void obey_deferred_signal(void);
int exit_status_after_signals(void);

#endif
