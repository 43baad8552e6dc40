#include "threads/jobs.h"

#include <math.h>

#include "base/error.h"
#include "base/fp_mode.h"
#include "threads/parallel.h"

/* Below this a job's products are too small to share. */
#define SHARED_MIN_WORK 2e7
/* The part of its time that a team is taken to lose with each doubling of its size. */
#define LOSS_PER_DOUBLING 0.05

static job_list lay_out(int threads, int64_t count, arena *memory) {
    job_list list = {.teams = teams_lay_out(threads, memory), .count = count};
    list.jobs = arena_take(memory, count, sizeof(job));
    return list;
}

orthic_status jobs_allocate(orthic_context *context, int64_t count, job_list *list,
                            orthic_error *error) {
    arena size = {0};
    lay_out(context->threads, count, &size);
    TRY(scratch_reserve(&context->plan, size.used, error));
    *list = lay_out(context->threads, count, &(arena){.base = context->plan.data});
    return ORTHIC_OK;
}

/* Shell's sort; qsort may allocate. */
void jobs_sort(job *jobs, int64_t count) {
    for (int64_t gap = count / 2; gap > 0; gap = gap == 2 ? 1 : gap * 5 / 11)
        for (int64_t i = gap; i < count; i++) {
            job moved = jobs[i];
            int64_t j = i;
            for (; j >= gap && jobs[j - gap].work < moved.work; j -= gap)
                jobs[j] = jobs[j - gap];
            jobs[j] = moved;
        }
}

static bool is_shareable(const job *j) { return j->work >= SHARED_MIN_WORK; }

/* A team that would cross a boundary between domains ends at the last one that it reaches. */
static int fit_to_domains(const orthic_context *context, int first, int size) {
    for (int end = first + size; end > first; end--)
        if (end == context->threads ||
            context->workers[end].domain != context->workers[end - 1].domain)
            return end - first;
    return size;
}

/* The first job gets `largest` workers, and each further one in proportion, while any are left. */
static void form_teams(const orthic_context *context, job_list *list, int largest) {
    const job *jobs = list->jobs + list->together;
    team_set *set = &list->teams;
    set->count = 0;
    for (int first = 0; first < context->threads && list->together + set->count < list->count;) {
        const job *next = &jobs[set->count];
        const int64_t share = is_shareable(next) ? llround(largest * next->work / jobs->work) : 1;
        thread_team *team = &set->teams[set->count++];
        team->first = first;
        first += team->size = fit_to_domains(
            context, first, (int)max_i64(1, min_i64(share, context->threads - first)));
    }
}

/* In multiply-adds of one thread. The last term stands for the team's parallel regions. */
static double time_on(const job *j, int threads) {
    return threads == 1
               ? j->work
               : j->work / threads * (1 + LOSS_PER_DOUBLING * log2(threads)) + SHARED_MIN_WORK / 2;
}

/* Simulates the queue. `work` is that of all its jobs; the small ones fill the gaps. */
static double makespan(const job_list *list, int threads, double work) {
    const team_set *set = &list->teams;
    const job *jobs = list->jobs + list->together;
    double ends[MAX_THREADS] = {0}, latest = 0;
    for (int64_t i = 0; list->together + i < list->count && is_shareable(&jobs[i]); i++) {
        int team = i < set->count ? (int)i : 0;
        for (int other = 1; i >= set->count && other < set->count; other++)
            if (ends[other] < ends[team])
                team = other;
        const double time = time_on(&jobs[i], set->teams[team].size);
        latest = fmax(latest, ends[team] += time);
        work += time * set->teams[team].size - jobs[i].work;
    }
    return fmax(latest, work / threads);
}

/* The size of the largest team with which the jobs end soonest. */
static int choose_largest_team(const orthic_context *context, job_list *list, double work) {
    const int threads = context->threads;
    const job *first = &list->jobs[list->together];
    /* Two threads have no team but all of them. With many jobs for each, none idles for long. */
    if (threads <= 2 || !is_shareable(first) || first->work * threads < work / 16)
        return 1;
    int best = 1;
    double soonest = INFINITY;
    for (int size = 1, last = 0; last < threads;
         last = size, size = (int)min_i64(threads, size + 1 + size / 8)) {
        form_teams(context, list, size);
        const double time = makespan(list, threads, work);
        if (time < soonest)
            soonest = time, best = size;
    }
    return best;
}

/* The most scratch that a job needs, in each part of the list. */
typedef struct {
    int64_t together, queued, queued_small;
} scratch_needs;

static scratch_needs needs_of(const job_list *list) {
    scratch_needs most = {0};
    for (int64_t i = 0; i < list->count; i++) {
        const int64_t bytes = list->jobs[i].scratch_bytes;
        if (i < list->together)
            most.together = max_i64(most.together, bytes);
        if (i < list->together + list->teams.count)
            continue;
        most.queued = max_i64(most.queued, bytes);
        if (!is_shareable(&list->jobs[i]))
            most.queued_small = max_i64(most.queued_small, bytes);
    }
    return most;
}

/* When a team breaks up, only small jobs are left for its members. */
static int64_t worker_bytes(const job_list *list, scratch_needs most, int worker) {
    for (int i = 0; i < list->teams.count; i++) {
        const thread_team *team = &list->teams.teams[i];
        if (worker == team->first)
            return max_i64(most.queued, list->jobs[list->together + i].scratch_bytes);
        if (worker < team->first + team->size)
            return most.queued_small;
    }
    return most.queued;
}

/* Teams of one only serve to keep the other workers' scratch small. Where they do not, a plain
 * queue is better, since it keeps no job waiting for a thread that is late. */
static void drop_needless_teams(job_list *list) {
    const int64_t queued = needs_of(list).queued;
    for (int i = 0; i < list->teams.count; i++)
        if (list->teams.teams[i].size > 1 || list->jobs[list->together + i].scratch_bytes > queued)
            return;
    list->teams.count = 0;
}

static void plan(const orthic_context *context, job_list *list) {
    jobs_sort(list->jobs, list->count);
    double left = 0;
    for (int64_t i = 0; i < list->count; i++)
        left += list->jobs[i].work;
    list->together = list->teams.count = 0;
    for (const job *next = list->jobs; context->threads > 1 && list->together < list->count &&
                                       is_shareable(next) && next->work > 0.55 * left;
         next++)
        list->together++, left -= next->work;
    if (context->threads > 1 && list->together < list->count) {
        form_teams(context, list, choose_largest_team(context, list, left));
        drop_needless_teams(list);
    }
}

orthic_status jobs_schedule(orthic_context *context, job_list *list, orthic_error *error) {
    plan(context, list);
    const scratch_needs most = needs_of(list);
    TRY(scratch_reserve(&context->scratch, most.together, error));
    for (int i = 0; i < context->threads; i++)
        TRY(scratch_reserve(&context->workers[i].scratch, worker_bytes(list, most, i), error));
    return ORTHIC_OK;
}

typedef struct {
    job *jobs; /* those that do not run on all threads */
    int64_t count;
    job_function *function;
    void *argument;
    _Alignas(CACHE_LINE) _Atomic int64_t next;
} job_queue;

static void run_job(void *argument, int64_t index, orthic_context *context) {
    const job_queue *queue = argument;
    queue->function(queue->argument, &queue->jobs[index], context);
}

/* A team leaves the jobs that are too small to share. */
static void take_jobs(void *argument, orthic_context *context) {
    job_queue *queue = argument;
    int64_t next = atomic_load(&queue->next);
    while (next < queue->count && (context->threads == 1 || is_shareable(&queue->jobs[next])))
        if (atomic_compare_exchange_weak(&queue->next, &next, next + 1)) {
            run_job(queue, next, context);
            next = atomic_load(&queue->next);
        }
}

static void lead_team(void *queue, int team, orthic_context *context) {
    run_job(queue, team, context);
    take_jobs(queue, context);
}

/* Such jobs balance in any order, so each thread can have a range of its own. That reads memory
 * faster than a shared queue does. */
static bool are_all_small(const orthic_context *context, const job_queue *queue) {
    enum { JOBS_PER_THREAD = 16 };
    double total = 0;
    for (int64_t i = 0; i < queue->count; i++)
        total += queue->jobs[i].work;
    return queue->count > 0 && queue->jobs[0].work * JOBS_PER_THREAD * context->threads <= total;
}

void jobs_run(orthic_context *context, const job_list *list, job_function *function,
              void *argument) {
    const fp_mode callers = fp_mode_enter();
    for (int64_t i = 0; i < list->together; i++)
        function(argument, &list->jobs[i], context);
    fp_mode_restore(callers);
    job_queue queue = {.jobs = list->jobs + list->together,
                       .count = list->count - list->together,
                       .function = function,
                       .argument = argument,
                       .next = list->teams.count};
    if (queue.count > 1 && list->teams.count > 0)
        teams_run(context, &list->teams,
                  (team_work){.lead = lead_team, .go_on_alone = take_jobs, .argument = &queue});
    else if (are_all_small(context, &queue))
        parallel_for(context, queue.count, run_job, &queue);
    else
        parallel_for_in_order(context, queue.count, run_job, &queue);
}
