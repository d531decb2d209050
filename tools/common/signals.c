/* Signals that ask a tool to stop. */
#include "common/signals.h"

#include <signal.h>
#include <stddef.h>

static volatile sig_atomic_t caught;

static void record(int number)
{
    if (!caught)
        caught = number;
}

void catch_stop_signals(void)
{
    struct sigaction action = {.sa_handler = record, .sa_flags = SA_RESTART};
    sigemptyset(&action.sa_mask);
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGUSR1, &action, NULL);
}

int caught_signal(void)
{
    return caught;
}
