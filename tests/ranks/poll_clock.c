/* Preloaded into train, so that the tests of --rank-timeout do not depend on the machine's load.
 *
 * The clock that the MPI plug-in reads stands still, unless a file named `ticking` exists. Then
 * each reading adds a millisecond. A file named `slow-fsync` makes one save last a second, during
 * which the clock ticks. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *reading)
{
    static long milliseconds = 1000;
    Dl_info caller;
    if (!dladdr(__builtin_return_address(0), &caller) || !strstr(caller.dli_fname, "lmpipe/mpi.so"))
        return (int)syscall(SYS_clock_gettime, clock, reading);
    milliseconds += access("ticking", F_OK) == 0;
    *reading = (struct timespec){milliseconds / 1000, milliseconds % 1000 * 1000000};
    return 0;
}

int fsync(int file)
{
    if (access("run/log.tsv", F_OK) == 0 && rename("slow-fsync", "ticking") == 0) {
        sleep(1);
        unlink("ticking");
    }
    return (int)syscall(SYS_fsync, file);
}
