/* Starting threads, and bringing a thread's failure back to its caller. */
#include "base/background.h"

#include "base/field.h"
#include "base/memory.h"

#include <signal.h>
#include <stdio.h>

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

static void *do_work(void *argument)
{
    tn_background *background = argument;
    locale_t previous = tn_use_c_locale();
    background->status = background->work(background->state);
    tn_restore_locale(previous);
    snprintf(background->message, sizeof background->message, "%s", tn_error_message());
    background->is_running = false;
    return NULL;
}

void tn_background_start(tn_background *background, tn_status (*work)(void *state), void *state)
{
    background->work = work;
    background->state = state;
    background->is_running = true;
    background->has_thread = tn_start_thread(&background->thread, do_work, background);
    if (!background->has_thread)
        do_work(background);
}

tn_status tn_background_wait(tn_background *background)
{
    if (background->has_thread)
        pthread_join(background->thread, NULL);
    background->has_thread = false;
    tn_status status = background->status;
    background->status = TN_OK;
    return status == TN_OK ? TN_OK : tn_fail(status, "%s", background->message);
}
