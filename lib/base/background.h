/* Work that a thread does while its caller goes on. */
#ifndef BASE_BACKGROUND_H
#define BASE_BACKGROUND_H

#include "base/error.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

/* Starts as {0}. It must be waited for before it is started again, moved or freed. */
typedef struct tn_background {
    tn_status (*work)(void *state);
    void *state;
    pthread_t thread;
    bool has_thread;
    atomic_bool is_running;
    tn_status status;
    char message[2048];
} tn_background;

/* Does the work in the C locale, on a new thread, or at once if there is none. */
void tn_background_start(tn_background *background, tn_status (*work)(void *state), void *state);

/* Waits for any work, and fails as that did. A failure is returned only once. */
tn_status tn_background_wait(tn_background *background) TN_CHECKED;

#endif
