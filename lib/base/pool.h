/* A pool of threads that runs parallel loops.
 *
 * The caller is thread 0, and takes tasks like the others. A loop ends when its tasks are done, so
 * a worker that holds no task delays nobody, and any task may fall to any thread. Pools share
 * nothing. After fork, the child's copy of a pool runs its loops on the caller alone. */
#ifndef BASE_POOL_H
#define BASE_POOL_H

#include "base/error.h"

#include <pthread.h>
#include <stdbool.h>

typedef struct tn_pool tn_pool;

/* The pool has fewer than `threads` if the system allows no more. */
tn_status tn_pool_create(int threads, tn_pool **pool) TN_CHECKED;
void tn_pool_free(tn_pool *pool);
TN_OWNABLE(tn_pool);

/* With the caller. Here and below, NULL is a pool of one thread. */
int tn_pool_threads(const tn_pool *pool);

/* `thread` is below tn_pool_threads, and no two tasks that run at once have the same. An error
 * message belongs to the thread that set it, so a task that can fail must save its own. */
typedef void tn_pool_task(void *context, size_t index, int thread);

/* Runs a task for each index below `count`, in the caller's floating-point mode, and waits for
 * them. A pool runs one loop at a time, so a task must not start another on it. */
void tn_pool_run(tn_pool *pool, tn_pool_task *task, void *context, size_t count);

enum {
    TN_THREAD_STACK_BYTES = 1 << 20
};

/* Starts any of the library's threads. It gets no signal from outside. False if none is to be had,
 * as under `ulimit -u`. */
bool tn_start_thread(pthread_t *thread, void *(*run)(void *), void *argument);

#endif
