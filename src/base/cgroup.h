/* Limits that Linux control groups (versions 1 and 2) put on this process. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Each is INT64_MAX where there is no limit, or no such system. */
typedef struct {
    int64_t cores;
    int64_t memory;
    int64_t memory_free; /* the limit less what the group holds and cannot drop */
} cgroup_limits;

/* `root` goes before /proc and /sys; it is "" for the running system. */
cgroup_limits cgroup_limits_read(const char *root);

enum { KERNEL_TEXT_BYTES = 4096 };

/* The start of a file of the kernel's. Returns false if it is missing or empty. */
bool kernel_file_text(const char *path, char text[KERNEL_TEXT_BYTES]);

/* The number after `label` in a small file of the kernel's, or -1. Does not allocate. */
int64_t kernel_file_number(const char *path, const char *label);
