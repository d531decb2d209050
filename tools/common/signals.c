/* Signals that ask a tool to stop, or would end it. */
#include "common/signals.h"

#include "base/file.h"
#include "common/tool.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

/* timeout(1) sends its signal to us and then to our group. Two so close together are one. */
static const long long REPEAT_MILLISECONDS = 50;

static volatile sig_atomic_t caught, was_typed, was_deferred;
static int stdin_flags;

/* A handler may not format, so these are made beforehand. */
static char acknowledgement_line[256], truncation_line[256];

static void prepare_line(char *line, size_t size, const char *text)
{
    snprintf(line, size, "%s%.64s: %s\n", isatty(STDERR_FILENO) ? "\r\033[K" : "", tool_name(),
             text);
}

static void say_line(const char *line)
{
    int interrupted_errno = errno;
    ssize_t written __attribute__((unused)) = write(STDERR_FILENO, line, strlen(line));
    errno = interrupted_errno;
}

static void die_of(int number)
{
    signal(number, SIG_DFL);
    raise(number);
}

static void record(int number, siginfo_t *about, void *context __attribute__((unused)))
{
    was_typed |= number == SIGINT && about->si_code == SI_KERNEL;
    if (!caught)
        caught = number;
}

static void record_or_die(int number, siginfo_t *about, void *context)
{
    static atomic_llong first;
    struct timespec clock;
    clock_gettime(CLOCK_MONOTONIC, &clock);
    long long now = 1000LL * clock.tv_sec + clock.tv_nsec / 1000000, earlier = 0;
    record(number, about, context);
    if (atomic_compare_exchange_strong(&first, &earlier, now))
        say_line(acknowledgement_line);
    else if (about->si_code == SI_KERNEL || now - earlier > REPEAT_MILLISECONDS)
        die_of(number);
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

static void catch_with(int number, void (*handler)(int, siginfo_t *, void *))
{
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_RESTART | SA_SIGINFO};
    sigemptyset(&action.sa_mask);
    sigaction(number, &action, NULL);
}

void catch_stop_signals(void)
{
    catch_with(SIGINT, record);
    catch_with(SIGTERM, record);
    catch_with(SIGUSR1, record);
}

void catch_ending_signals(const char *acknowledgement)
{
    static const int others[] = {SIGHUP, SIGPIPE, SIGXCPU, SIGUSR2, SIGALRM, SIGPWR};
    if (acknowledgement)
        prepare_line(acknowledgement_line, sizeof acknowledgement_line, acknowledgement);
    catch_stop_signals();
    catch_with(SIGINT, record_or_die);
    for (size_t i = 0; i < TN_COUNT(others); i++)
        if (handler_of(others[i]) != SIG_IGN)
            catch_with(others[i], record);
}

/* Several threads may fault at once. One speaks, and the others wait for the end. */
static void report_truncation(int number, siginfo_t *about, void *context __attribute__((unused)))
{
    static atomic_flag is_reported = ATOMIC_FLAG_INIT;
    if (about->si_code != BUS_ADRERR) {
        die_of(number);
        return;
    }
    while (atomic_flag_test_and_set(&is_reported))
        pause();
    say_line(truncation_line);
    _exit(1);
}

void report_truncated_mappings(void)
{
    prepare_line(truncation_line, sizeof truncation_line,
                 "a file could not be read, or " TN_CHANGED_IN_USE);
    catch_with(SIGBUS, report_truncation);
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
