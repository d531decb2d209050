/* Signals that ask a tool to stop once its work is safe. */
#ifndef COMMON_SIGNALS_H
#define COMMON_SIGNALS_H

/* From now on SIGINT, SIGTERM and SIGUSR1 are only recorded. */
void catch_stop_signals(void);

/* The first of them to arrive, or 0. */
int caught_signal(void);

#endif
