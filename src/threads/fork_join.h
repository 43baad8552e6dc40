/* How a leader opens a parallel region to waiting threads, and ends it. The pool and the teams
 * share this. The leader waits only for threads that have entered, so a region ends when its work
 * is done, even if a thread was descheduled before it. No two threads write the same cache line. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "base/memory.h"

typedef void region_body(void *argument, int thread);

typedef struct {
    _Alignas(CACHE_LINE) _Atomic bool is_inside;
} fork_join_member;

/* Starts with zeros but for the members and their count. */
typedef struct {
    _Alignas(CACHE_LINE) _Atomic uint64_t state; /* twice the regions so far, less 1 while open */
    region_body *body;
    void *argument;
    fork_join_member *members; /* [count] */
    int count;
} fork_join;

/* For the leader. A NULL body dismisses the others, and is never closed. */
void fork_join_open(fork_join *group, region_body *body, void *argument);
void fork_join_close(fork_join *group);

/* For the others. `seen` starts at 0. */
static inline bool fork_join_has_news(fork_join *group, uint64_t seen) {
    return (atomic_load(&group->state) + 1) / 2 != seen;
}

/* Runs the body if a region is open, and updates `seen`. Returns false once dismissed. */
bool fork_join_enter(fork_join *group, int thread, uint64_t *seen);
