/* The thread pool: a fixed share of each loop for each thread, and work stealing.
 *
 * Workers never check in or out. One that comes late finds no task, or finds one of a later loop,
 * and either is correct: it reads which loop is running only after it has claimed a task, and that
 * loop cannot end before the task is reported as finished. */
#include "base/pool.h"

#include "base/float_mode.h"
#include "base/host.h"
#include "base/memory.h"
#include "base/waiting.h"

#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    LINE = 128, /* bytes that cores pass to each other as one */
    /* So that stacks leave most of `ulimit -v` free. */
    ADDRESS_SPACE_PER_THREAD = 16 * TN_THREAD_STACK_BYTES,
};

typedef struct pool_thread {
    /* Its share of the loop's indices: the end in the high 32 bits, and the next in the low. */
    _Alignas(LINE) _Atomic uint64_t share;
    _Alignas(LINE) tn_pool *pool;
    pthread_t handle;
} pool_thread;

struct tn_pool {
    int count;
    pid_t process; /* in which the workers exist */
    tn_counter stop;

    _Alignas(LINE) tn_counter loops_started;
    tn_pool_task *task;
    void *context;
    uint64_t float_mode;
    atomic_int caller_core;
    _Atomic double caller_lost_seconds; /* of its core; one worker then backs off to free another */

    _Alignas(LINE) tn_counter finished_by_workers;
    _Alignas(LINE) unsigned taken_by_workers;

    pool_thread threads[];
};

static bool has_task(uint64_t share)
{
    return (uint32_t)share < share >> 32;
}

static bool claim_task(pool_thread *owner, size_t *index)
{
    if (!has_task(atomic_load_explicit(&owner->share, memory_order_relaxed)))
        return false;
    uint64_t share = atomic_fetch_add_explicit(&owner->share, 1, memory_order_acquire);
    *index = (uint32_t)share;
    return has_task(share);
}

/* A thread begins with its own share, where the last loop is likely to have left the same rows in
 * its cache. Then it steals the others' tasks, in rising order as the prefetchers expect. Returns
 * how many it ran. */
static unsigned run_tasks(tn_pool *pool, int thread)
{
    unsigned finished = 0;
    for (int i = 0; i < pool->count; i++) {
        pool_thread *owner = &pool->threads[(thread + i) % pool->count];
        for (size_t index; claim_task(owner, &index); finished++) {
            if (finished == 0 && thread > 0)
                tn_set_float_mode(pool->float_mode);
            pool->task(pool->context, index, thread);
        }
    }
    return finished;
}

static void *run_worker(void *argument)
{
    pool_thread *self = argument;
    tn_pool *pool = self->pool;
    tn_backoff backoff = {0};
    for (unsigned loops_seen = 0;;) {
        double lost_seconds = tn_counter_await(&pool->loops_started, loops_seen + 1);
        if (lost_seconds == 0 && atomic_load(&pool->caller_lost_seconds) > 0)
            lost_seconds = atomic_exchange(&pool->caller_lost_seconds, 0);
        /* A wake-up can put a worker on the caller's core. It then stays runnable, since that is
         * what makes the kernel move it to an idle one. */
        if (lost_seconds > 0 && sched_getcpu() != atomic_load(&pool->caller_core))
            tn_back_off(&backoff, lost_seconds, &pool->stop);
        loops_seen = tn_counter_read(&pool->loops_started);
        if (tn_counter_read(&pool->stop))
            return NULL;
        double start = tn_seconds();
        unsigned finished = run_tasks(pool, (int)(self - pool->threads));
        if (finished > 0) {
            tn_counter_add(&pool->finished_by_workers, finished);
            backoff.worked_seconds += tn_seconds() - start;
        }
    }
}

void tn_pool_run(tn_pool *pool, tn_pool_task *task, void *context, size_t count)
{
    size_t threads = (size_t)tn_pool_threads(pool);
    if (threads == 1 || count < 2 || count >= TN_COUNTER_RANGE) {
        for (size_t i = 0; i < count; i++)
            task(context, i, 0);
        return;
    }
    pool->task = task;
    pool->context = context;
    pool->float_mode = tn_float_mode();
    atomic_store_explicit(&pool->caller_core, sched_getcpu(), memory_order_relaxed);
    for (uint64_t i = 0; i < threads; i++) {
        uint64_t first = count * i / threads, end = count * (i + 1) / threads;
        atomic_store_explicit(&pool->threads[i].share, end << 32 | first, memory_order_release);
    }
    tn_counter_add(&pool->loops_started, 1);
    pool->taken_by_workers += (unsigned)count - run_tasks(pool, 0);
    double lost_seconds = tn_counter_await(&pool->finished_by_workers, pool->taken_by_workers);
    if (lost_seconds > 0)
        atomic_store(&pool->caller_lost_seconds, lost_seconds);
}

/* Signals from outside are for the program's own threads. Those that a thread brings on itself
 * must act in it as they would in the caller. */
static void block_outside_signals(sigset_t *previous)
{
    static const int own[] = {SIGSEGV, SIGBUS,  SIGFPE,  SIGILL,  SIGTRAP, SIGSYS,
                              SIGABRT, SIGPIPE, SIGXFSZ, SIGTTOU, SIGPROF};
    sigset_t blocked;
    sigfillset(&blocked);
    for (size_t i = 0; i < TN_COUNT(own); i++)
        sigdelset(&blocked, own[i]);
    pthread_sigmask(SIG_BLOCK, &blocked, previous);
}

bool tn_start_thread(pthread_t *thread, void *(*run)(void *), void *argument)
{
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0)
        return false;
    pthread_attr_setstacksize(&attributes, TN_THREAD_STACK_BYTES);
    sigset_t previous;
    block_outside_signals(&previous);
    bool is_started = pthread_create(thread, &attributes, run, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    pthread_attr_destroy(&attributes);
    return is_started;
}

static void start_workers(tn_pool *pool, int threads)
{
    for (; pool->count < threads; pool->count++) {
        pool_thread *worker = &pool->threads[pool->count];
        worker->pool = pool;
        if (!tn_start_thread(&worker->handle, run_worker, worker))
            break;
    }
}

tn_status tn_pool_create(int threads, tn_pool **result)
{
    struct rlimit space;
    if (getrlimit(RLIMIT_AS, &space) == 0)
        threads = (int)tn_min((size_t)threads, 1 + space.rlim_cur / ADDRESS_SPACE_PER_THREAD);
    size_t bytes = sizeof(tn_pool) + (size_t)threads * sizeof(pool_thread);
    void *block;
    TN_TRY(tn_alloc_block(bytes, &block));
    tn_pool *pool = memset(block, 0, bytes);
    pool->count = 1;
    pool->process = getpid();
    start_workers(pool, threads);
    *result = pool;
    return TN_OK;
}

void tn_pool_free(tn_pool *pool)
{
    if (pool && pool->process == getpid()) {
        tn_counter_add(&pool->stop, 1);
        tn_counter_add(&pool->loops_started, 1);
        for (int i = 1; i < pool->count; i++)
            pthread_join(pool->threads[i].handle, NULL);
    }
    free(pool);
}

int tn_pool_threads(const tn_pool *pool)
{
    return pool ? pool->count : 1;
}
