/* The time limit of a loop that polls for other processes. Plug-ins use it too. */
#ifndef RANKS_TIMER_H
#define RANKS_TIMER_H

#include <stdbool.h>
#include <time.h>

/* Starts as {limit}, in seconds. */
typedef struct tn_timer {
    double limit, waited, latest_reading;
} tn_timer;

/* A gap of over a second between polls means that the job was suspended, and does not count. */
static inline bool tn_timer_has_expired(tn_timer *timer)
{
    struct timespec reading;
    clock_gettime(CLOCK_MONOTONIC, &reading);
    double now = (double)reading.tv_sec + 1e-9 * (double)reading.tv_nsec;
    if (timer->latest_reading > 0 && now - timer->latest_reading < 1)
        timer->waited += now - timer->latest_reading;
    timer->latest_reading = now;
    return timer->waited > timer->limit;
}

#endif
