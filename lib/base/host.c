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

/* Allowances, in bytes. A large block can lose a huge page of addresses to its alignment, and a run
 * has about a dozen. */
enum {
    SMALL_BLOCKS = 8 << 20,
    ALIGNMENT_GAPS = 24 << 20,
};

/* A file's first line; empty if it cannot be read. */
static void read_line(const char *path, char *text, int size)
{
    FILE *file = fopen(path, "re");
    if (!file || !fgets(text, size, file))
        text[0] = '\0';
    if (file)
        fclose(file);
}

/* The limit in a cgroup file that holds "LIMIT" or "LIMIT PERIOD", in periods, rounded up.
 * A missing file and "max" both mean no limit. */
static size_t read_limit(const char *path)
{
    char text[64], *rest;
    read_line(path, text, sizeof text);
    size_t limit = strtoull(text, &rest, 10);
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

static size_t physical_limit(void)
{
    size_t bytes = tn_size_product((size_t)sysconf(_SC_PHYS_PAGES), (size_t)sysconf(_SC_PAGESIZE));
    return tn_min(bytes, cgroup_limit("memory.max"));
}

static size_t address_limit(void)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_AS, &limit) == 0 ? limit.rlim_cur : SIZE_MAX;
}

size_t tn_host_memory(void)
{
    return tn_min(physical_limit(), address_limit());
}

size_t tn_host_memory_left(void)
{
    char text[128], *rest;
    read_line("/proc/self/statm", text, sizeof text);
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t mapped = strtoull(text, &rest, 10) * page + SMALL_BLOCKS + ALIGNMENT_GAPS;
    size_t resident = strtoull(rest, NULL, 10) * page + SMALL_BLOCKS;
    size_t physical = physical_limit(), addresses = address_limit();
    return tn_min(physical - tn_min(resident, physical), addresses - tn_min(mapped, addresses));
}

double tn_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}
