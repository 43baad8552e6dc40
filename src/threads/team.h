/* A team is a context over some adjacent workers of another, with parallel regions of its own. All
 * teams run at once, inside one region of the pool. */
#pragma once

#include "threads/context.h"
#include "threads/fork_join.h"

typedef struct thread_team {
    orthic_context context; /* its scratch is that of its first worker */
    fork_join regions;
    _Atomic int leader; /* the first member to arrive */
    int first, size;    /* its workers; the caller of teams_run sets these two only */
} thread_team;

/* Room for any division of a context's workers into teams. */
typedef struct {
    thread_team *teams; /* the first `count` cover workers 0, 1, ... without gaps */
    int count;
    fork_join_member *members;
    _Atomic bool *is_taken; /* for each worker, whether a thread acts as it */
} team_set;

team_set teams_lay_out(int threads, arena *memory);

typedef struct {
    /* Runs once for each team, on one of its threads. The others serve the regions on `context`. */
    void (*lead)(void *argument, int team, orthic_context *context);
    /* Runs once for each worker: after its team has finished, or at once if it is in none. */
    void (*go_on_alone)(void *argument, orthic_context *worker);
    void *argument;
} team_work;

/* Finishes with however many threads take part: those that do also act as the absent workers. */
void teams_run(orthic_context *context, const team_set *set, team_work work);

/* As pool_run, but the caller's index may be any of the team's. */
void team_run_region(thread_team *team, region_body *body, void *argument);
