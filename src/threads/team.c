#include "threads/team.h"

#include "base/fp_mode.h"
#include "threads/pool.h"
#include "threads/spin.h"

enum { NO_LEADER = -1 };

team_set teams_lay_out(int threads, arena *memory) {
    team_set set = {0};
    set.teams = arena_take(memory, threads, sizeof *set.teams);
    set.members = arena_take(memory, threads, sizeof *set.members);
    set.is_taken = arena_take(memory, threads, sizeof *set.is_taken);
    return set;
}

void team_run_region(thread_team *team, region_body *body, void *argument) {
    fork_join_open(&team->regions, body, argument);
    body(argument, atomic_load_explicit(&team->leader, memory_order_relaxed));
    fork_join_close(&team->regions);
}

typedef struct {
    orthic_context *context;
    const team_set *set;
    team_work work;
} teams_job;

/* A member waits only for a leader that is already running, so a thread that never arrives blocks
 * no other. */
static void work_in_team(const teams_job *job, int index, int member) {
    thread_team *team = &job->set->teams[index];
    if (atomic_compare_exchange_strong(&team->leader, &(int){NO_LEADER}, member)) {
        job->work.lead(job->work.argument, index,
                       team->size > 1 ? &team->context : team->context.workers);
        fork_join_open(&team->regions, NULL, NULL);
        return;
    }
    uint64_t seen = 0;
    do {
        for (int64_t polls = 0; !fork_join_has_news(&team->regions, seen); polls++)
            spin_pause(polls);
    } while (fork_join_enter(&team->regions, member, &seen));
}

static void act_as_workers(void *argument, int thread) {
    const teams_job *job = argument;
    const team_set *set = job->set;
    const fp_mode callers = fp_mode_enter();
    for (int i = 0; i < job->context->threads; i++) {
        const int worker = (thread + i) % job->context->threads;
        if (atomic_load(&set->is_taken[worker]) || atomic_exchange(&set->is_taken[worker], true))
            continue;
        for (int index = 0; index < set->count; index++) {
            const int member = worker - set->teams[index].first;
            if (member >= 0 && member < set->teams[index].size)
                work_in_team(job, index, member);
        }
        job->work.go_on_alone(job->work.argument, &job->context->workers[worker]);
    }
    fp_mode_restore(callers);
}

void teams_run(orthic_context *context, const team_set *set, team_work work) {
    for (int i = 0; i < context->threads; i++) {
        atomic_init(&set->members[i].is_inside, false);
        atomic_init(&set->is_taken[i], false);
    }
    for (thread_team *team = set->teams; team < set->teams + set->count; team++) {
        team->context = *context;
        team->context.threads = team->size;
        team->context.workers = context->workers + team->first;
        team->context.scratch = team->context.workers->scratch;
        team->context.team = team;
        team->regions = (fork_join){.members = set->members + team->first, .count = team->size};
        atomic_init(&team->leader, NO_LEADER);
    }
    pool_run(context->pool, context->threads, act_as_workers,
             &(teams_job){.context = context, .set = set, .work = work});
}
