/* Preloaded into a tool, makes one of lmpipe's own allocations or writes fail: the one numbered
 * FAIL_AT, from 1. It then creates the file FAILED_MARK. Calls from other libraries all succeed.
 * With ON_CHANGE set, only changes to files count; if it is "kill", SIGKILL comes instead.
 * With THREAD_LIMIT set, only so many threads can ever be started, and then FAILED_MARK is made. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A program that the tool starts, such as gnuplot, is not ours. */
__attribute__((constructor)) static void spare_children(void)
{
    unsetenv("LD_PRELOAD");
}

static bool is_doomed(const void *caller, int error)
{
    static atomic_long calls;
    Dl_info from;
    const char *at = getenv("FAIL_AT"), *mark = getenv("FAILED_MARK");
    const char *on_change = getenv("ON_CHANGE");
    if (!at || !mark || (on_change && error != ENOSPC) || !dladdr(caller, &from))
        return false;
    bool is_ours = strstr(from.dli_fname, "/libtensor.so") || !strstr(from.dli_fname, ".so");
    if (!is_ours || ++calls != strtol(at, NULL, 10))
        return false;
    close(open(mark, O_WRONLY | O_CREAT, 0600));
    if (on_change && strcmp(on_change, "kill") == 0)
        raise(SIGKILL);
    errno = error;
    return true;
}

#define DOOMED(error) is_doomed(__builtin_return_address(0), error)
#define REAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

void *calloc(size_t count, size_t size)
{
    return DOOMED(ENOMEM) ? NULL : REAL(calloc)(count, size);
}

void *realloc(void *old, size_t size)
{
    return DOOMED(ENOMEM) ? NULL : REAL(realloc)(old, size);
}

int posix_memalign(void **block, size_t alignment, size_t size)
{
    return DOOMED(ENOMEM) ? ENOMEM : REAL(posix_memalign)(block, alignment, size);
}

int vasprintf(char **text, const char *format, va_list arguments)
{
    return DOOMED(ENOMEM) ? -1 : REAL(vasprintf)(text, format, arguments);
}

ssize_t write(int fd, const void *data, size_t size)
{
    return fd != STDERR_FILENO && DOOMED(ENOSPC) ? -1 : REAL(write)(fd, data, size);
}

/* With HELD_SYNC set, a sync of that file waits until there is a file called "released". */
static void hold_sync(int fd)
{
    const char *name = getenv("HELD_SYNC");
    struct stat held, synced;
    while (name && stat(name, &held) == 0 && fstat(fd, &synced) == 0 &&
           held.st_ino == synced.st_ino && access("released", F_OK) != 0)
        usleep(10000);
}

int fsync(int fd)
{
    hold_sync(fd);
    return DOOMED(ENOSPC) ? -1 : REAL(fsync)(fd);
}

int ftruncate(int fd, off_t size)
{
    return DOOMED(ENOSPC) ? -1 : REAL(ftruncate)(fd, size);
}

int rename(const char *from, const char *to)
{
    return DOOMED(ENOSPC) ? -1 : REAL(rename)(from, to);
}

int renameat(int from_folder, const char *from, int to_folder, const char *to)
{
    return DOOMED(ENOSPC) ? -1 : REAL(renameat)(from_folder, from, to_folder, to);
}

int mkdirat(int folder, const char *name, mode_t mode)
{
    return DOOMED(ENOSPC) ? -1 : REAL(mkdirat)(folder, name, mode);
}

int unlinkat(int folder, const char *name, int flags)
{
    return DOOMED(ENOSPC) ? -1 : REAL(unlinkat)(folder, name, flags);
}

int linkat(int from_folder, const char *from, int to_folder, const char *to, int flags)
{
    return DOOMED(ENOSPC) ? -1 : REAL(linkat)(from_folder, from, to_folder, to, flags);
}

/* As `ulimit -u` does, which cannot be tested itself: it counts all of a user's processes, and does
 * not bind root. */
int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                   void *argument)
{
    static atomic_long started;
    const char *limit = getenv("THREAD_LIMIT"), *mark = getenv("FAILED_MARK");
    if (!limit || !mark || started++ < strtol(limit, NULL, 10))
        return REAL(pthread_create)(thread, attributes, run, argument);
    close(open(mark, O_WRONLY | O_CREAT, 0600));
    return EAGAIN;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
