/* What this machine offers a process. */
#include "base/host.h"

#include "base/size.h"

#include <limits.h>
#include <sched.h>
#include <stdbool.h>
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

/* Reads "LIMIT" or "LIMIT PERIOD" from a cgroup's file. A missing file, "max" and -1 give 0. */
static size_t read_setting(const char *folder, const char *name, size_t *period)
{
    char path[PATH_MAX], text[64] = "", *rest;
    if (snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_MAX)
        read_line(path, text, sizeof text);
    long long limit = strtoll(text, &rest, 10);
    if (period)
        *period = strtoull(rest, NULL, 10);
    return limit > 0 ? (size_t)limit : 0;
}

/* One cgroup's own limit. A CPU quota is in cores, rounded up. */
static size_t read_limit(const char *folder, tn_resource resource, bool is_version_2)
{
    size_t limit, period = 1;
    if (resource == TN_MEMORY_BYTES)
        limit = read_setting(folder, is_version_2 ? "memory.max" : "memory.limit_in_bytes", NULL);
    else if (is_version_2)
        limit = read_setting(folder, "cpu.max", &period);
    else if ((limit = read_setting(folder, "cpu.cfs_quota_us", NULL)))
        period = read_setting(folder, "cpu.cfs_period_us", NULL);
    return limit && period ? tn_divide_up(limit, period) : SIZE_MAX;
}

/* The tightest limit on a group and those above it, in the hierarchy at /sys/fs/cgroup`mount`. A
 * container may have only its own group mounted, and then the walk finds it at the top. */
static size_t hierarchy_limit(const char *root, const char *mount, const char *group,
                              tn_resource resource, bool is_version_2)
{
    char folder[PATH_MAX];
    int length = snprintf(folder, sizeof folder, "%s/sys/fs/cgroup%s%s", root, mount, group);
    if (length >= PATH_MAX)
        return SIZE_MAX;
    size_t limit = SIZE_MAX;
    char *below_top = folder + length - strlen(group);
    for (char *end = folder + length; end; end = strrchr(below_top, '/')) {
        *end = '\0';
        limit = tn_min(limit, read_limit(folder, resource, is_version_2));
    }
    return limit;
}

static bool is_listed(const char *name, char *list)
{
    while (list)
        if (strcmp(strsep(&list, ","), name) == 0)
            return true;
    return false;
}

/* Each line of /proc/self/cgroup is "ID:CONTROLLERS:GROUP". Version 2 lists no controllers, and is
 * mounted at the top, or in a hybrid system at "unified". Version 1 has a mount for each. */
size_t tn_cgroup_limit(const char *root, tn_resource resource)
{
    const char *mount = resource == TN_CPU_CORES ? "/cpu" : "/memory", *controller = mount + 1;
    char line[PATH_MAX];
    snprintf(line, sizeof line, "%s/proc/self/cgroup", root);
    FILE *file = fopen(line, "re");
    if (!file)
        return SIZE_MAX;
    size_t limit = SIZE_MAX;
    while (fgets(line, sizeof line, file)) {
        *strchrnul(line, '\n') = '\0';
        char *group = line;
        strsep(&group, ":");
        char *controllers = strsep(&group, ":");
        if (group && !*controllers) {
            limit = tn_min(limit, hierarchy_limit(root, "", group, resource, true));
            limit = tn_min(limit, hierarchy_limit(root, "/unified", group, resource, true));
        } else if (group && is_listed(controller, controllers)) {
            limit = tn_min(limit, hierarchy_limit(root, mount, group, resource, false));
        }
    }
    fclose(file);
    return limit;
}

static size_t allowed_cores(void)
{
    cpu_set_t mask[8]; /* Linux has at most 8,192 */
    return sched_getaffinity(0, sizeof mask, mask) == 0 ? (size_t)CPU_COUNT_S(sizeof mask, mask)
                                                        : 1;
}

int tn_default_threads(void)
{
    const char *variable = getenv("OMP_NUM_THREADS"); /* of a list, the first counts */
    long asked = variable ? strtol(variable, NULL, 10) : 0;
    size_t threads = asked > 0 ? (size_t)asked : allowed_cores();
    return (int)tn_min(tn_min(threads, tn_cgroup_limit("", TN_CPU_CORES)), TN_THREAD_LIMIT);
}

int tn_share_of_threads(int core_sharers, int processes)
{
    size_t threads = tn_min(allowed_cores() / (size_t)core_sharers,
                            tn_cgroup_limit("", TN_CPU_CORES) / (size_t)processes);
    return (int)tn_max(tn_min(threads, (size_t)tn_default_threads()), 1);
}

static size_t physical_limit(void)
{
    size_t bytes = tn_size_product((size_t)sysconf(_SC_PHYS_PAGES), (size_t)sysconf(_SC_PAGESIZE));
    return tn_min(bytes, tn_cgroup_limit("", TN_MEMORY_BYTES));
}

static size_t address_limit(void)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_AS, &limit) == 0 ? limit.rlim_cur : SIZE_MAX;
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
