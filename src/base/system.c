#include "base/system.h"

#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "base/cgroup.h"
#include "base/sizes.h"

double system_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

int64_t system_l2_bytes(void) {
#ifdef _SC_LEVEL2_CACHE_SIZE
    long bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
    if (bytes > 0)
        return bytes;
#endif
    return 512 << 10;
}

/* On AMD's processors sysconf adds up the caches of all dies. */
int64_t system_l3_bytes(void) {
    const int64_t kib = kernel_file_number("/sys/devices/system/cpu/cpu0/cache/index3/size", "");
    return kib > 0 ? kib << 10 : 32 << 20;
}

static int64_t memory_installed(void) {
    long pages = sysconf(_SC_PHYS_PAGES);
    return pages > 0 ? size_mul(pages, sysconf(_SC_PAGESIZE)) : INT64_MAX;
}

int64_t system_memory_total(void) {
    return min_i64(memory_installed(), cgroup_limits_read("").memory);
}

int64_t system_memory_available(void) {
    int64_t kib = kernel_file_number("/proc/meminfo", "MemAvailable:");
    int64_t bytes = kib < 0 ? memory_installed() : kib * 1024;
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur < (rlim_t)bytes)
        bytes = (int64_t)limit.rlim_cur;
    return min_i64(bytes, cgroup_limits_read("").memory_free);
}

int64_t system_memory_peak(void) {
    /* On Linux getrusage would also count the program that this process was before its exec. */
    int64_t kib = kernel_file_number("/proc/self/status", "VmHWM:");
    if (kib >= 0)
        return kib * 1024;
    struct rusage usage;
    if (getrusage(RUSAGE_SELF, &usage) != 0)
        return 0;
#ifdef __APPLE__
    return usage.ru_maxrss;
#else
    return (int64_t)usage.ru_maxrss * 1024;
#endif
}
