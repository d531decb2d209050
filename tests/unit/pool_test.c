/* The thread pool. */
#include "base/pool.h"
#include "base/waiting.h"
#include "unit/unit.h"

#include <fenv.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MOST_THREADS = 5,
    MOST_TASKS = 40,
    HANG_SECONDS = 120,
};

/* Plain variables, so that ThreadSanitizer checks the ordering that the pool promises. */
typedef struct tally {
    int runs[MOST_TASKS];
    size_t by_thread[MOST_THREADS];
} tally;

static void count_run(void *context, size_t index, int thread)
{
    tally *seen = context;
    seen->runs[index]++;
    seen->by_thread[thread]++;
}

/* Asserts nothing, so another thread or process may call it. The pauses let the workers sleep. */
static bool runs_each_task_once(tn_pool *pool, size_t loops)
{
    for (size_t loop = 0; loop < loops; loop++) {
        tally seen = {0};
        size_t count = loop * 7 % MOST_TASKS, total = 0;
        tn_pool_run(pool, count_run, &seen, count);
        for (size_t i = 0; i < MOST_TASKS; i++)
            if (seen.runs[i] != (i < count))
                return false;
        for (int i = 0; i < tn_pool_threads(pool); i++)
            total += seen.by_thread[i];
        if (total != count)
            return false;
        if (loop % 1000 == 999)
            usleep(1000);
    }
    return true;
}

TEST(each_task_runs_once_on_any_number_of_threads)
{
    assert_true(runs_each_task_once(NULL, 100));
    for (int threads = 1; threads <= MOST_THREADS; threads++) {
        TN_OWNED(tn_pool) *pool = NULL;
        assert_ok(tn_pool_create(threads, &pool));
        assert_int_equal(tn_pool_threads(pool), threads);
        assert_true(runs_each_task_once(pool, 20000));
    }
}

static void *use_pool(void *pool)
{
    return runs_each_task_once(pool, 20000) ? pool : NULL;
}

TEST(two_pools_run_at_once)
{
    TN_OWNED(tn_pool) *first = NULL;
    TN_OWNED(tn_pool) *second = NULL;
    assert_ok(tn_pool_create(2, &first));
    assert_ok(tn_pool_create(3, &second));
    pthread_t other;
    assert_int_equal(pthread_create(&other, NULL, use_pool, second), 0);
    void *mine = use_pool(first), *theirs;
    assert_int_equal(pthread_join(other, &theirs), 0);
    assert_true(mine && theirs);
}

/* What each thread finds in a loop that cannot end until all of them hold a task. */
typedef struct meeting {
    unsigned threads;
    tn_counter arrived;
    pthread_t handles[MOST_THREADS];
    sigset_t blocked[MOST_THREADS];
    int rounding[MOST_THREADS];
} meeting;

static void attend(void *context, size_t index, int thread)
{
    (void)index;
    meeting *all = context;
    all->handles[thread] = pthread_self();
    pthread_sigmask(SIG_BLOCK, NULL, &all->blocked[thread]);
    volatile float one = 1, tiny = 1e-20F;
    all->rounding[thread] = one + tiny > one ? FE_UPWARD : FE_TONEAREST;
    tn_counter_add(&all->arrived, 1);
    tn_counter_await(&all->arrived, all->threads);
}

static void meet(tn_pool *pool, meeting *all)
{
    *all = (meeting){(unsigned)tn_pool_threads(pool)};
    tn_pool_run(pool, attend, all, all->threads);
}

TEST(workers_wake_whenever_a_loop_starts)
{
    TN_OWNED(tn_pool) *pool = NULL;
    assert_ok(tn_pool_create(3, &pool));
    for (unsigned gap = 0; gap < 600; gap += 20) {
        meeting all;
        usleep(gap);
        meet(pool, &all);
        assert_false(pthread_equal(all.handles[1], all.handles[2]));
    }
}

TEST(tasks_run_in_the_caller_s_floating_point_mode)
{
    TN_OWNED(tn_pool) *pool = NULL;
    assert_ok(tn_pool_create(2, &pool));
    meeting upward, nearest;
    fesetround(FE_UPWARD);
    meet(pool, &upward);
    fesetround(FE_TONEAREST);
    meet(pool, &nearest);
    assert_int_equal(upward.rounding[1], FE_UPWARD);
    assert_int_equal(nearest.rounding[1], FE_TONEAREST);
}

TEST(workers_block_signals_from_outside_but_not_their_own)
{
    TN_OWNED(tn_pool) *pool = NULL;
    assert_ok(tn_pool_create(2, &pool));
    meeting all;
    meet(pool, &all);
    assert_false(sigismember(&all.blocked[0], SIGTERM));
    assert_true(sigismember(&all.blocked[1], SIGTERM) && sigismember(&all.blocked[1], SIGINT));
    assert_false(sigismember(&all.blocked[1], SIGBUS) || sigismember(&all.blocked[1], SIGPIPE));
}

static void assert_child_succeeds(pid_t child)
{
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

/* The child has no workers, so this also shows that a loop waits for none that holds no task. */
TEST(a_forked_child_can_use_and_free_the_pool)
{
    TN_OWNED(tn_pool) *pool = NULL;
    assert_ok(tn_pool_create(3, &pool));
    assert_true(runs_each_task_once(pool, 100));
    pid_t child = fork();
    if (child == 0) {
        alarm(HANG_SECONDS);
        bool is_right = runs_each_task_once(pool, 100);
        tn_pool_free(pool);
        _exit(!is_right);
    }
    assert_child_succeeds(child);
}

TEST(a_pool_that_may_make_no_thread_works_with_one)
{
    const uid_t nobody = 65534; /* the limit does not bind root */
    pid_t child = fork();
    if (child == 0) {
        tn_pool *pool;
        _exit((getuid() == 0 && setuid(nobody) != 0) ||
              setrlimit(RLIMIT_NPROC, &(struct rlimit){0, 0}) != 0 ||
              tn_pool_create(4, &pool) != TN_OK || tn_pool_threads(pool) != 1 ||
              !runs_each_task_once(pool, 100));
    }
    assert_child_succeeds(child);
}

TEST(a_counter_may_wrap_around)
{
    tn_counter counter = {0};
    for (unsigned i = 1; i <= 9; i++) {
        tn_counter_add(&counter, TN_COUNTER_RANGE - 1);
        assert_true(tn_counter_await(&counter, i * (TN_COUNTER_RANGE - 1)) == 0);
    }
}

int main(void)
{
    alarm(HANG_SECONDS); /* a lost wake-up is a hang */
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_task_runs_once_on_any_number_of_threads),
        cmocka_unit_test(two_pools_run_at_once),
        cmocka_unit_test(workers_wake_whenever_a_loop_starts),
        cmocka_unit_test(tasks_run_in_the_caller_s_floating_point_mode),
        cmocka_unit_test(workers_block_signals_from_outside_but_not_their_own),
        cmocka_unit_test(a_forked_child_can_use_and_free_the_pool),
        cmocka_unit_test(a_pool_that_may_make_no_thread_works_with_one),
        cmocka_unit_test(a_counter_may_wrap_around),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
