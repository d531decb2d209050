/* Stopping on a signal. Unlike a training run, this tool spends its time waiting on a pipe, and
 * must not go on waiting for a producer that the signal did not reach. */
#include "shard/stop.h"

#include "common/progress.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

static volatile sig_atomic_t caught;
static int stdin_flags;

/* The interrupted read is tried again, finds that it may not wait, and fails. */
static void record(int number)
{
    int interrupted_errno = errno;
    caught = number;
    fcntl(STDIN_FILENO, F_SETFL, stdin_flags | O_NONBLOCK);
    errno = interrupted_errno;
}

void defer_stop_signals(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGUSR1};
    struct sigaction action = {.sa_handler = record};
    sigemptyset(&action.sa_mask);
    stdin_flags = fcntl(STDIN_FILENO, F_GETFL);
    for (size_t i = 0; i < TN_COUNT(numbers); i++) {
        struct sigaction inherited; /* under nohup, SIGHUP stays ignored */
        if (sigaction(numbers[i], NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN)
            sigaction(numbers[i], &action, NULL);
    }
}

tn_status check_stop_signals(void)
{
    return caught ? tn_fail(TN_ERROR_SYSTEM, "stopped by a signal") : TN_OK;
}

void obey_stop_signals(void)
{
    if (!caught)
        return;
    progress_erase();
    fcntl(STDIN_FILENO, F_SETFL, stdin_flags);
    signal(caught, SIG_DFL);
    raise(caught);
}
