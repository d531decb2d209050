/* How threads wait for each other: on a counter, by spinning briefly and then sleeping. */
#ifndef BASE_WAITING_H
#define BASE_WAITING_H

#include <stdatomic.h>

/* A count that only rises (an event count). It starts as {0} and wraps around, so it and an awaited
 * value must be less than TN_COUNTER_RANGE apart. What a thread wrote before it added is visible to
 * a thread that has seen the sum. */
typedef struct tn_counter {
    atomic_uint word; /* twice the count, plus 1 if a thread may be asleep on it */
} tn_counter;

enum {
    TN_COUNTER_RANGE = 1 << 30
};

unsigned tn_counter_read(tn_counter *counter);
void tn_counter_add(tn_counter *counter, unsigned amount);

/* Returns once the count is at least `value`. If meanwhile the scheduler gave this core to a busy
 * thread, the result is for how many seconds; otherwise it is 0. */
double tn_counter_await(tn_counter *counter, unsigned value);

/* One thread's exponential backoff from a core that others want. It starts as {0}. */
typedef struct tn_backoff {
    double rest_seconds;   /* the length of its last rest */
    double worked_seconds; /* since then; the thread adds to this */
} tn_backoff;

/* Rests after losing the core for `lost_seconds`. The rest ends early if `stop` is not 0. */
void tn_back_off(tn_backoff *backoff, double lost_seconds, tn_counter *stop);

#endif
