/* The spin policy, over Linux futexes.
 *
 * Decoding runs loops of a few microseconds, and waking a sleeping thread takes tens, so a waiting
 * thread spins first. It yields as it spins, which costs little when each thread has a core. When
 * they are too few, the yield hands the core over, and the time that it takes shows as much. */
#include "base/waiting.h"

#include "base/host.h"

#include <limits.h>
#include <linux/futex.h>
#include <math.h>
#include <sched.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* A waiting thread spins this long before it sleeps, and yields this often meanwhile. */
static const double SPIN_SECONDS = 300e-6;
static const double YIELD_EVERY_SECONDS = 4e-6;

/* A yield that takes longer than this has let another thread do real work. */
static const double LOST_CORE_SECONDS = 100e-6;

/* A worker that loses its core rests as long again. If the loss is a large share of the work that
 * it did since its last rest, the core is better left to others, and the rests grow. The longest
 * is how long a core that falls free may stay idle. */
static const double CONTENDED_SHARE = 1.0 / 4;
static const double REST_GROWTH = 4;
static const double LONGEST_REST_SECONDS = 64e-3;

enum {
    SLEEPER = 1,
    POLLS_PER_CLOCK_READ = 8,
};

static void pause_core(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static bool has_reached(unsigned word, unsigned value)
{
    return word - 2 * value < 2U * TN_COUNTER_RANGE;
}

unsigned tn_counter_read(tn_counter *counter)
{
    return atomic_load(&counter->word) / 2;
}

void tn_counter_add(tn_counter *counter, unsigned amount)
{
    if (atomic_fetch_add(&counter->word, 2 * amount) & SLEEPER) {
        atomic_fetch_and(&counter->word, ~(unsigned)SLEEPER);
        syscall(SYS_futex, &counter->word, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
    }
}

/* Sleeps at most once, and returns whether there was no need. No wake-up is lost: the kernel blocks
 * only while the word is unchanged, SLEEPER included, and whoever clears that bit then wakes all.
 */
static bool sleep_unless_reached(tn_counter *counter, unsigned value, const struct timespec *limit)
{
    unsigned word = atomic_load(&counter->word);
    if (has_reached(word, value))
        return true;
    if (atomic_compare_exchange_strong(&counter->word, &word, word | SLEEPER))
        syscall(SYS_futex, &counter->word, FUTEX_WAIT_PRIVATE, word | SLEEPER, limit, NULL, 0);
    return false;
}

static bool poll_briefly(tn_counter *counter, unsigned value)
{
    for (int i = 0; i < POLLS_PER_CLOCK_READ; i++) {
        if (has_reached(atomic_load(&counter->word), value))
            return true;
        pause_core();
    }
    return false;
}

double tn_counter_await(tn_counter *counter, unsigned value)
{
    if (poll_briefly(counter, value))
        return 0;
    double start = tn_seconds(), yielded_at = start, yield_seconds = 0;
    while (yielded_at - start < SPIN_SECONDS && yield_seconds < LOST_CORE_SECONDS) {
        if (poll_briefly(counter, value))
            return 0;
        double now = tn_seconds();
        if (now - yielded_at >= YIELD_EVERY_SECONDS) {
            sched_yield();
            yielded_at = tn_seconds();
            yield_seconds = yielded_at - now;
        }
    }
    while (!sleep_unless_reached(counter, value, NULL))
        continue;
    return yield_seconds >= LOST_CORE_SECONDS ? yield_seconds : 0;
}

void tn_back_off(tn_backoff *backoff, double lost_seconds, tn_counter *stop)
{
    bool is_contended = lost_seconds >= CONTENDED_SHARE * backoff->worked_seconds;
    double seconds = lost_seconds + (is_contended ? REST_GROWTH * backoff->rest_seconds : 0);
    *backoff = (tn_backoff){.rest_seconds = fmin(seconds, LONGEST_REST_SECONDS)};
    struct timespec limit = {.tv_nsec = (long)(backoff->rest_seconds * 1e9)};
    sleep_unless_reached(stop, 1, &limit);
}
