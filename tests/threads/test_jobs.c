#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "threads/jobs.h"
#include "threads/parallel.h"

#include "support/harness.h"

enum { LARGE_BYTES = 4096, SMALL_BYTES = 2048, TINY_BYTES = 64, REGIONS = 20 };

typedef struct {
    int count;
    double work;
    int64_t scratch_bytes;
} job_kind;

static job_list scheduled(orthic_context *on, const job_kind kinds[3]) {
    job_list list;
    assert_ok(jobs_allocate(on, kinds[0].count + kinds[1].count + kinds[2].count, &list, &error));
    job *next = list.jobs;
    for (int kind = 2; kind >= 0; kind--)
        for (int i = 0; i < kinds[kind].count; i++, next++)
            *next = (job){.item = next - list.jobs,
                          .work = kinds[kind].work,
                          .scratch_bytes = kinds[kind].scratch_bytes};
    assert_ok(jobs_schedule(on, &list, &error));
    return list;
}

/* Muon and AdamW on the 160M model. */
static const job_kind model_jobs[] = {
    {.count = 24, .work = 8.6e9, .scratch_bytes = LARGE_BYTES},
    {.count = 48, .work = 4.5e9, .scratch_bytes = SMALL_BYTES},
    {.count = 300, .work = 2e6, .scratch_bytes = TINY_BYTES},
};

static const job_kind few_jobs[] = {
    {.count = 2, .work = 8e9, .scratch_bytes = LARGE_BYTES},
    {.count = 3, .work = 2e9, .scratch_bytes = SMALL_BYTES},
    {.count = 40, .work = 1e5, .scratch_bytes = TINY_BYTES},
};

static int workers_with(const orthic_context *on, int64_t bytes) {
    int count = 0;
    for (int i = 0; i < on->threads; i++)
        count += on->workers[i].scratch.bytes == bytes;
    return count;
}

TEST(teams_are_sized_by_work_and_stay_within_a_domain) {
    orthic_context *on = context_in_domains(96, 8);
    const job_list list = scheduled(on, model_jobs);
    assert_true(list.together == 0 && list.teams.count == 72);
    for (int i = 0; i < 72; i++)
        assert_int_equal(list.teams.teams[i].size, i < 24 ? 2 : 1);
    assert_int_equal(workers_with(on, LARGE_BYTES), 24);
    assert_int_equal(workers_with(on, SMALL_BYTES), 48);
    assert_int_equal(workers_with(on, TINY_BYTES), 24);
    orthic_context_destroy(on);

    on = context_in_domains(64, 8);
    const job_list shorter = scheduled(on, model_jobs);
    assert_true(shorter.together == 0 && shorter.teams.teams[0].size > 1);
    for (int i = 0; i < shorter.teams.count; i++) {
        const thread_team *team = &shorter.teams.teams[i];
        assert_int_equal(team->first / 8, (team->first + team->size - 1) / 8);
    }
    orthic_context_destroy(on);
}

TEST(enough_jobs_run_alone_with_the_scratch_that_each_worker_needs) {
    orthic_context *on = context_in_domains(48, 8);
    const job_list list = scheduled(on, model_jobs);
    assert_true(list.together == 0 && list.teams.count == 48);
    assert_true(workers_with(on, LARGE_BYTES) == 24 && workers_with(on, SMALL_BYTES) == 24);
    orthic_context_destroy(on);

    on = context_in_domains(2, 2);
    assert_int_equal(scheduled(on, model_jobs).teams.count, 0);
    orthic_context_destroy(on);
}

static void add_one(void *counts, int64_t task, orthic_context *worker) {
    *worker->pack = 1; /* ThreadSanitizer reports two threads that have one worker */
    ((unsigned char *)counts)[task] += worker->threads;
}

/* Counts in its scratch, through parallel regions. The result is the threads, if all is well. */
static void count_in_scratch(void *argument, job *j, orthic_context *on) {
    (void)argument;
    if (on->scratch.bytes < j->scratch_bytes)
        return;
    unsigned char *counts = memset(on->scratch.data, (int)j->item % 200, (size_t)j->scratch_bytes);
    for (int i = 0; i < REGIONS; i++)
        parallel_for(on, i % 2 ? j->scratch_bytes : 1, add_one, counts);
    bool is_right = j->result == 0;
    for (int64_t i = 0; i < j->scratch_bytes; i++)
        is_right &= counts[i] == j->item % 200 + (i ? REGIONS / 2 : REGIONS);
    j->result = is_right ? on->threads : -1;
}

/* The threads of the largest job, or 0 if any job went wrong. */
static int run_counts(orthic_context *on, const job_list *list) {
    for (int64_t i = 0; i < list->count; i++)
        list->jobs[i].result = 0;
    jobs_run(on, list, count_in_scratch, NULL);
    for (int64_t i = 0; i < list->count; i++)
        if (list->jobs[i].result < 1)
            return 0;
    return (int)list->jobs[0].result;
}

TEST(every_job_runs_once_with_a_scratch_of_its_own) {
    static const job_kind one_giant[] = {{.count = 1, .work = 1e11, .scratch_bytes = LARGE_BYTES},
                                         {.count = 2, .work = 1e9, .scratch_bytes = SMALL_BYTES},
                                         {.count = 1, .work = 1, .scratch_bytes = TINY_BYTES}};
    const job_kind *const mixes[] = {few_jobs, one_giant, model_jobs};
    for (int threads = 1; threads < 30; threads += 1 + threads / 2)
        for (int mix = 0; mix < COUNT_OF(mixes); mix++) {
            orthic_context *on = context_in_domains(threads, 6);
            const job_list list = scheduled(on, mixes[mix]);
            for (int round = 0; round < 3; round++) {
                const int largest = run_counts(on, &list);
                assert_true(mixes[mix] == one_giant ? largest == threads : largest >= 1);
                assert_true(mixes[mix] != few_jobs || threads < 8 || largest > 1);
            }
            orthic_context_destroy(on);
        }
}

TEST(teams_finish_in_a_forked_child_that_has_none_of_the_threads) {
    orthic_context *on = context_in_domains(16, 8);
    const job_list list = scheduled(on, few_jobs);
    const int largest = run_counts(on, &list);
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        _exit(run_counts(on, &list) != largest);
    }
    int status;
    assert_true(waitpid(child, &status, 0) == child && status == 0 && largest > 1);
    orthic_context_destroy(on);
}
