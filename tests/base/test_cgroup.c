#include "base/cgroup.h"
#include "support/folders.h"

TEST(version_2_limits_come_from_the_group_and_its_ancestors) {
    enter_fresh_folder();
    write_text("proc/self/cgroup", "0::/jobs/mine\n");
    write_text("sys/fs/cgroup/jobs/mine/memory.max", "max\n");
    write_text("sys/fs/cgroup/jobs/mine/cpu.max", "250000 100000\n");
    write_text("sys/fs/cgroup/jobs/memory.max", "1000\n");
    write_text("sys/fs/cgroup/jobs/memory.stat", "anon 300\nfile 600\n");
    const cgroup_limits limits = cgroup_limits_read(".");
    assert_true(limits.cores == 3 && limits.memory == 1000 && limits.memory_free == 700);
}

TEST(version_1_limits_are_read_too) {
    enter_fresh_folder();
    assert_true(cgroup_limits_read(".").memory == INT64_MAX);
    write_text("proc/self/cgroup", "4:memory:/docker/a\n3:cpu,cpuacct:/docker/a\n");
    write_text("sys/fs/cgroup/memory/memory.limit_in_bytes", "5000\n");
    write_text("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
    write_text("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    const cgroup_limits limits = cgroup_limits_read(".");
    assert_true(limits.cores == INT64_MAX && limits.memory_free == 5000);
}
