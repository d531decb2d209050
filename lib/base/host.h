/* What this machine offers a process: cores, memory and a clock. */
#ifndef BASE_HOST_H
#define BASE_HOST_H

#include <stddef.h>

enum {
    TN_THREAD_LIMIT = 1024
};

typedef enum tn_resource {
    TN_CPU_CORES,
    TN_MEMORY_BYTES,
} tn_resource;

/* The tightest limit that cgroups of version 1 or 2 put on this process, or SIZE_MAX. `root` is
 * the folder that holds proc and sys: "" for the real ones. */
size_t tn_cgroup_limit(const char *root, tn_resource resource);

/* OMP_NUM_THREADS, or else the cores in the affinity mask; fewer if the cgroup's quota says so. */
int tn_default_threads(void);

/* The same for one of `processes` under one quota, of which `core_sharers` may run on its cores. */
int tn_share_of_threads(int core_sharers, int processes);

/* Bytes of physical memory, or fewer if the cgroup's limit or `ulimit -v` says so; less what this
 * process holds already, and an allowance for what is too small to count. */
size_t tn_host_memory_left(void);

/* Seconds since an arbitrary moment, on a clock that never goes back. */
double tn_seconds(void);

#endif
