/* A run's clock, which stands still while the process is stopped. */
#ifndef TRAIN_CLOCK_H
#define TRAIN_CLOCK_H

#include "base/error.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

/* Starts as {0}, and must not move once started. */
typedef struct tn_clock {
    double seconds, latest_reading;
    bool has_ticker;
    atomic_bool is_ending;
    pthread_mutex_t lock;
    pthread_t ticker;
} tn_clock;

/* Counts on from `seconds`. Pauses are left out only with `skips_pauses`, which takes a thread; if
 * none is to be had, they count. */
void tn_clock_start(tn_clock *clock, double seconds, bool skips_pauses);
double tn_clock_read(tn_clock *clock);
void tn_clock_release(tn_clock *clock);

#endif
