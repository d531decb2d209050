/* A run's clock. No signal tells a process when it was stopped, and a frozen cgroup gets none at
 * all. So a thread reads the clock many times a second, and a long gap between two readings can
 * only be a pause. */
#include "train/clock.h"

#include "base/host.h"
#include "base/pool.h"

#include <time.h>

static const struct timespec TICK = {.tv_nsec = 25000000};
static const double PAUSE_SECONDS = 0.25;

double tn_clock_read(tn_clock *clock)
{
    pthread_mutex_lock(&clock->lock);
    double now = tn_seconds(), gap = now - clock->latest_reading;
    if (!clock->has_ticker || gap < PAUSE_SECONDS)
        clock->seconds += gap;
    clock->latest_reading = now;
    double seconds = clock->seconds;
    pthread_mutex_unlock(&clock->lock);
    return seconds;
}

static void *tick(void *state)
{
    tn_clock *clock = state;
    while (!clock->is_ending) {
        nanosleep(&TICK, NULL);
        tn_clock_read(clock);
    }
    return NULL;
}

void tn_clock_start(tn_clock *clock, double seconds, bool skips_pauses)
{
    *clock = (tn_clock){seconds, tn_seconds(), .lock = PTHREAD_MUTEX_INITIALIZER};
    if (!skips_pauses)
        return;
    pthread_mutex_lock(&clock->lock);
    clock->has_ticker = tn_start_thread(&clock->ticker, tick, clock);
    pthread_mutex_unlock(&clock->lock);
}

void tn_clock_release(tn_clock *clock)
{
    clock->is_ending = true;
    if (clock->has_ticker)
        pthread_join(clock->ticker, NULL);
}
