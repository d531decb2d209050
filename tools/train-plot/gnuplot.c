/* Running gnuplot. Its script and its messages are files in memory, so with only its output in a
 * pipe, the two processes cannot deadlock. */
#include "train-plot/gnuplot.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* `streams` become its stdin, stdout and stderr. */
static tn_status start(const int streams[3], pid_t *child)
{
    /* A script that is named as a file ends at its first error. */
    char *arguments[] = {"gnuplot", "--default-settings", "/dev/stdin", NULL};
    signal(SIGCHLD, SIG_DFL); /* if our parent ignores it, there is no exit status to collect */
    posix_spawn_file_actions_t actions;
    int error = posix_spawn_file_actions_init(&actions);
    if (error == 0) {
        for (int i = 0; i < 3 && error == 0; i++)
            error = posix_spawn_file_actions_adddup2(&actions, streams[i], i);
        if (error == 0)
            error = posix_spawnp(child, arguments[0], &actions, NULL, arguments, environ);
        posix_spawn_file_actions_destroy(&actions);
    }
    if (error == ENOENT)
        return tn_fail(
            TN_ERROR_SYSTEM,
            "gnuplot is not on PATH; install it (on Debian, gnuplot-nox), or use --table");
    errno = error;
    return error ? tn_fail_errno("cannot run gnuplot") : TN_OK;
}

static tn_status read_to_end(int fd, tn_buffer *to)
{
    char block[1 << 14];
    for (size_t got = sizeof block; got == sizeof block;) {
        TN_TRY(tn_read_fully(fd, "gnuplot", block, sizeof block, &got));
        TN_TRY(tn_buffer_append(to, block, got));
    }
    return TN_OK;
}

/* The last line of its stderr has the cause. */
static tn_status explain_failure(int wait_status, int messages)
{
    if (WIFSIGNALED(wait_status))
        return tn_fail(TN_ERROR_SYSTEM, "gnuplot: %s", strsignal(WTERMSIG(wait_status)));
    TN_SCOPED(tn_buffer) errors = {0};
    lseek(messages, 0, SEEK_SET);
    TN_TRY(read_to_end(messages, &errors));
    while (errors.size > 0 && errors.data[errors.size - 1] == '\n')
        errors.data[--errors.size] = '\0';
    if (errors.size == 0)
        return tn_fail(TN_ERROR_SYSTEM, "gnuplot drew nothing, and gave no reason");
    const char *newline = strrchr(errors.data, '\n');
    return tn_fail(TN_ERROR_SYSTEM, "gnuplot failed: %s", newline ? newline + 1 : errors.data);
}

tn_status run_gnuplot(tn_span script, tn_buffer *picture)
{
    TN_CLOSED int commands = memfd_create("script", MFD_CLOEXEC);
    TN_CLOSED int messages = memfd_create("messages", MFD_CLOEXEC);
    int ends[2];
    if (commands < 0 || messages < 0 || pipe2(ends, O_CLOEXEC) != 0)
        return tn_fail_errno("cannot run gnuplot");
    TN_CLOSED int output = ends[0];
    pid_t child = 0;
    {
        TN_CLOSED int its_output = ends[1];
        TN_TRY(tn_write_fully(commands, "gnuplot's script", script.data, script.size));
        TN_TRY(start((int[]){commands, its_output, messages}, &child));
    }
    TN_TRY(read_to_end(output, picture));
    int wait_status;
    if (waitpid(child, &wait_status, 0) != child)
        return tn_fail_errno("cannot wait for gnuplot");
    return wait_status == 0 && picture->size > 0 ? TN_OK : explain_failure(wait_status, messages);
}
