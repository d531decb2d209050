/* The limits that a process finds, with cgroups as made-up trees of files. */
#include "base/host.h"
#include "base/size.h"
#include "unit/scratch.h"
#include "unit/unit.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

/* Makes a file and the folders above it. */
static void put(const char *name, const char *text)
{
    char folder[PATH_MAX];
    for (const char *slash = name; (slash = strchr(slash + 1, '/'));) {
        snprintf(folder, sizeof folder, "%.*s", (int)(slash - name), name);
        mkdir(scratch_path(folder), 0700);
    }
    scratch_file(name, (tn_span){text, strlen(text)});
}

static void assert_limits(const char *tree, size_t cores, size_t bytes)
{
    assert_int_equal(tn_cgroup_limit(scratch_path(tree), TN_CPU_CORES), cores);
    assert_int_equal(tn_cgroup_limit(scratch_path(tree), TN_MEMORY_BYTES), bytes);
}

TEST(version_2_gives_the_tightest_limit_of_a_group_and_those_above)
{
    put("v2/proc/self/cgroup", "0::/jobs/a:b\n");
    put("v2/sys/fs/cgroup/jobs/cpu.max", "250000 100000\n");
    put("v2/sys/fs/cgroup/jobs/a:b/cpu.max", "max 100000\n");
    put("v2/sys/fs/cgroup/jobs/memory.max", "9000\n");
    put("v2/sys/fs/cgroup/jobs/a:b/memory.max", "5000\n");
    assert_limits("v2", 3, 5000);
}

TEST(version_1_has_a_group_for_each_controller)
{
    put("v1/proc/self/cgroup", "5:cpuset:/other\n4:memory:/m/job\n3:cpuacct,cpu:/c/job\n");
    put("v1/sys/fs/cgroup/cpu/c/job/cpu.cfs_quota_us", "-1\n");
    put("v1/sys/fs/cgroup/cpu/c/job/cpu.cfs_period_us", "100000\n");
    put("v1/sys/fs/cgroup/cpu/c/cpu.cfs_quota_us", "200000\n");
    put("v1/sys/fs/cgroup/cpu/c/cpu.cfs_period_us", "50000\n");
    put("v1/sys/fs/cgroup/cpu/other/cpu.cfs_quota_us", "1000\n");
    put("v1/sys/fs/cgroup/cpu/other/cpu.cfs_period_us", "1000\n");
    put("v1/sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
    put("v1/sys/fs/cgroup/memory/m/job/memory.limit_in_bytes", "8589934592\n");
    assert_limits("v1", 4, (size_t)8 << 30);
}

TEST(a_container_may_have_only_its_own_group_mounted)
{
    put("box/proc/self/cgroup", "2:memory:/docker/1f\n1:cpu,cpuacct:/docker/1f\n");
    put("box/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
    put("box/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    put("box/sys/fs/cgroup/memory/memory.limit_in_bytes", "7000\n");
    assert_limits("box", 1, 7000);
}

TEST(a_hybrid_system_has_limits_of_both_versions)
{
    put("hybrid/proc/self/cgroup", "2:memory:/job\n1:name=systemd:/job\n0::/job\n");
    put("hybrid/sys/fs/cgroup/unified/job/cpu.max", "200000 100000\n");
    put("hybrid/sys/fs/cgroup/memory/job/memory.limit_in_bytes", "6000\n");
    assert_limits("hybrid", 2, 6000);
}

TEST(what_is_missing_or_unreadable_is_no_limit)
{
    assert_limits("absent", SIZE_MAX, SIZE_MAX);
    put("odd/proc/self/cgroup", "\nwords\n7:cpu\n1:cpu:/\n0::/");
    put("odd/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "1000\n");
    put("odd/sys/fs/cgroup/memory.max", "");
    assert_limits("odd", SIZE_MAX, SIZE_MAX);
}

TEST(the_default_threads_follow_omp_num_threads_or_else_the_affinity_mask)
{
    cpu_set_t one_core = {0};
    CPU_SET(sched_getcpu(), &one_core);
    assert_int_equal(sched_setaffinity(0, sizeof one_core, &one_core), 0);
    setenv("OMP_NUM_THREADS", "3,2", 1);
    assert_int_equal(tn_default_threads(), tn_min(3, tn_cgroup_limit("", TN_CPU_CORES)));
    const char *const ignored[] = {"", "0", "-2", "many"};
    for (size_t i = 0; i < TN_COUNT(ignored); i++) {
        setenv("OMP_NUM_THREADS", ignored[i], 1);
        assert_int_equal(tn_default_threads(), 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(version_2_gives_the_tightest_limit_of_a_group_and_those_above),
        cmocka_unit_test(version_1_has_a_group_for_each_controller),
        cmocka_unit_test(a_container_may_have_only_its_own_group_mounted),
        cmocka_unit_test(a_hybrid_system_has_limits_of_both_versions),
        cmocka_unit_test(what_is_missing_or_unreadable_is_no_limit),
        cmocka_unit_test(the_default_threads_follow_omp_num_threads_or_else_the_affinity_mask),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
