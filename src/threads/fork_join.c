#include "threads/fork_join.h"

#include "threads/spin.h"

void fork_join_open(fork_join *group, region_body *body, void *argument) {
    group->body = body;
    group->argument = argument;
    atomic_fetch_add(&group->state, 1);
}

/* A thread sets its flag and then reads the state, and the leader does the reverse. So either the
 * thread finds the region closed, or the leader finds the flag. */
void fork_join_close(fork_join *group) {
    atomic_fetch_add(&group->state, 1);
    int64_t polls = 0;
    for (int i = 0; i < group->count; i++)
        while (atomic_load(&group->members[i].is_inside))
            spin_pause(polls++);
}

bool fork_join_enter(fork_join *group, int thread, uint64_t *seen) {
    _Atomic bool *is_inside = &group->members[thread].is_inside;
    atomic_store(is_inside, true);
    const uint64_t state = atomic_load(&group->state);
    const bool is_open = state % 2, is_dismissed = is_open && !group->body;
    if (is_open && !is_dismissed)
        group->body(group->argument, thread);
    atomic_store_explicit(is_inside, false, memory_order_release);
    *seen = (state + 1) / 2;
    return !is_dismissed;
}
