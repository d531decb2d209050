/* What this machine offers a process. */
#include "base/host.h"

#include "base/size.h"

#include <limits.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

/* The limit in a cgroup file that holds "LIMIT" or "LIMIT PERIOD", in periods, rounded up.
 * A missing file and "max" both mean no limit. */
static size_t read_limit(const char *path)
{
    char text[64] = "";
    FILE *file = fopen(path, "re");
    if (!file)
        return SIZE_MAX;
    const char *line = fgets(text, sizeof text, file);
    fclose(file);
    char *rest = text;
    size_t limit = line ? strtoull(line, &rest, 10) : 0;
    size_t period = tn_max(strtoull(rest, NULL, 10), 1);
    return limit > 0 ? tn_divide_up(limit, period) : SIZE_MAX;
}

/* The tightest limit of that name on this process's cgroup (version 2) and those above it. */
static size_t cgroup_limit(const char *name)
{
    char group[PATH_MAX] = "";
    FILE *file = fopen("/proc/self/cgroup", "re");
    if (!file)
        return SIZE_MAX;
    while (fgets(group, sizeof group, file) && strncmp(group, "0::", 3) != 0)
        continue;
    fclose(file);

    size_t limit = SIZE_MAX;
    for (char *end = strchr(group, '\n'); end; end = strrchr(group, '/')) {
        *end = '\0';
        char path[PATH_MAX + 64];
        snprintf(path, sizeof path, "/sys/fs/cgroup%s/%s", strchrnul(group, '/'), name);
        limit = tn_min(limit, read_limit(path));
    }
    return limit;
}

int tn_default_threads(void)
{
    size_t threads = tn_min((size_t)omp_get_max_threads(), cgroup_limit("cpu.max"));
    return (int)tn_min(threads, TN_THREAD_LIMIT);
}

int tn_share_of_threads(int core_sharers, int processes)
{
    size_t threads = tn_min((size_t)omp_get_num_procs() / (size_t)core_sharers,
                            cgroup_limit("cpu.max") / (size_t)processes);
    return (int)tn_max(tn_min(threads, (size_t)tn_default_threads()), 1);
}

size_t tn_host_memory(void)
{
    size_t bytes = tn_product((size_t)sysconf(_SC_PHYS_PAGES), (size_t)sysconf(_SC_PAGESIZE));
    struct rlimit address_space;
    if (getrlimit(RLIMIT_AS, &address_space) == 0)
        bytes = tn_min(bytes, address_space.rlim_cur);
    return tn_min(bytes, cgroup_limit("memory.max"));
}

double tn_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}
