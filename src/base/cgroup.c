#include "base/cgroup.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/sizes.h"

enum { FOLDER_BYTES = 1024 };

bool kernel_file_text(const char *path, char text[KERNEL_TEXT_BYTES]) {
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    ssize_t length = read(file, text, KERNEL_TEXT_BYTES - 1);
    close(file);
    text[length > 0 ? length : 0] = '\0';
    return length > 0;
}

int64_t kernel_file_number(const char *path, const char *label) {
    char text[KERNEL_TEXT_BYTES], *end;
    const char *found = kernel_file_text(path, text) ? strstr(text, label) : NULL;
    if (!found)
        return -1;
    found += strlen(label);
    long long value = strtoll(found, &end, 10);
    return end == found ? -1 : value;
}

static int64_t group_number(const char *folder, const char *file, const char *label) {
    char path[2 * FOLDER_BYTES];
    snprintf(path, sizeof path, "%s/%s", folder, file);
    return kernel_file_number(path, label);
}

static void limit_cores(cgroup_limits *limits, int64_t quota, int64_t period) {
    if (quota > 0 && period > 0)
        limits->cores = min_i64(limits->cores, ceil_div(quota, period));
}

static void limit_memory(cgroup_limits *limits, int64_t limit, int64_t held) {
    if (limit < 0)
        return;
    limits->memory = min_i64(limits->memory, limit);
    limits->memory_free = min_i64(limits->memory_free, max_i64(0, limit - max_i64(0, held)));
}

/* A group has the files of one version; those of the other read as -1. */
static void apply_group(cgroup_limits *limits, const char *folder) {
    limit_cores(limits, group_number(folder, "cpu.max", ""), group_number(folder, "cpu.max", " "));
    limit_cores(limits, group_number(folder, "cpu.cfs_quota_us", ""),
                group_number(folder, "cpu.cfs_period_us", ""));
    limit_memory(limits, group_number(folder, "memory.max", ""),
                 group_number(folder, "memory.stat", "anon "));
    limit_memory(limits, group_number(folder, "memory.limit_in_bytes", ""),
                 group_number(folder, "memory.stat", "total_rss "));
}

cgroup_limits cgroup_limits_read(const char *root) {
    cgroup_limits limits = {.cores = INT64_MAX, .memory = INT64_MAX, .memory_free = INT64_MAX};
    char text[KERNEL_TEXT_BYTES], folder[FOLDER_BYTES], *rest;
    snprintf(folder, sizeof folder, "%s/proc/self/cgroup", root);
    if (!kernel_file_text(folder, text))
        return limits;
    /* Lines are "id:controllers:/path". A limit on any ancestor binds too. */
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        char *controllers = strchr(line, ':');
        char *path = controllers ? strchr(controllers + 1, ':') : NULL;
        if (!path)
            continue;
        *path++ = '\0';
        for (char *slash = path + strlen(path); slash; slash = strrchr(path, '/')) {
            *slash = '\0';
            snprintf(folder, sizeof folder, "%s/sys/fs/cgroup/%s%s", root, controllers + 1, path);
            apply_group(&limits, folder);
        }
    }
    return limits;
}
