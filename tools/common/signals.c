/* Signals that ask a tool to stop. */
#include "common/signals.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

static volatile sig_atomic_t caught, was_typed, was_deferred;
static int stdin_flags;

static void record(int number, siginfo_t *about, void *context __attribute__((unused)))
{
    was_typed |= number == SIGINT && about->si_code == SI_KERNEL;
    if (!caught)
        caught = number;
}

/* The interrupted read is tried again, finds that it may not wait, and fails. */
static void defer(int number)
{
    int interrupted_errno = errno;
    caught = number;
    was_deferred = 1;
    fcntl(STDIN_FILENO, F_SETFL, stdin_flags | O_NONBLOCK);
    errno = interrupted_errno;
}

static sighandler_t handler_of(int number)
{
    struct sigaction action;
    return sigaction(number, NULL, &action) == 0 ? action.sa_handler : SIG_ERR;
}

void catch_stop_signals(void)
{
    struct sigaction action = {.sa_sigaction = record, .sa_flags = SA_RESTART | SA_SIGINFO};
    sigemptyset(&action.sa_mask);
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGUSR1, &action, NULL);
    if (handler_of(SIGHUP) == defer)
        signal(SIGHUP, SIG_DFL);
}

int caught_signal(void)
{
    return caught;
}

void defer_stop_signals(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGUSR1};
    struct sigaction action = {.sa_handler = defer};
    sigemptyset(&action.sa_mask);
    stdin_flags = fcntl(STDIN_FILENO, F_GETFL);
    for (size_t i = 0; i < TN_COUNT(numbers); i++)
        if (handler_of(numbers[i]) != SIG_IGN) /* under nohup, SIGHUP stays ignored */
            sigaction(numbers[i], &action, NULL);
}

tn_status check_stop_signals(void)
{
    return caught ? tn_fail(TN_ERROR_SYSTEM, "stopped by a signal") : TN_OK;
}

static void die_of(int number)
{
    signal(number, SIG_DFL);
    raise(number);
}

void obey_deferred_signal(void)
{
    if (!was_deferred)
        return;
    fcntl(STDIN_FILENO, F_SETFL, stdin_flags);
    die_of(caught);
}

/* Ctrl-C reaches the shell too, which leaves its loop or script only if we die of the signal. */
int exit_status_after_signals(void)
{
    if (was_typed)
        die_of(SIGINT);
    return caught ? 128 + caught : 0;
}
