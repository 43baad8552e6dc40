#include "threads/jobs.h"

#include "base/error.h"
#include "base/fp_mode.h"
#include "threads/parallel.h"

/* Below this a job's products are too small to share. */
#define SHARED_MIN_WORK 2e7

orthic_status jobs_allocate(orthic_context *context, int64_t count, job_list *list,
                            orthic_error *error) {
    TRY(scratch_reserve(&context->plan, size_mul(count, sizeof(job)), error));
    *list = (job_list){context->plan.data, count, 0};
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

orthic_status jobs_schedule(orthic_context *context, job_list *list, orthic_error *error) {
    jobs_sort(list->jobs, list->count);
    double left = 0;
    for (int64_t i = 0; i < list->count; i++)
        left += list->jobs[i].work;
    int64_t shared_bytes = 0, own_bytes = 0;
    for (int64_t i = 0; i < list->count; i++) {
        const job *next = &list->jobs[i];
        /* Run alone, it must fit into one thread's share of what is left. */
        bool shared = list->together == i && next->work >= SHARED_MIN_WORK &&
                      next->work * context->threads > 1.1 * left;
        int64_t *bytes = shared ? &shared_bytes : &own_bytes;
        *bytes = max_i64(*bytes, next->scratch_bytes);
        list->together += shared;
        left -= next->work;
    }
    TRY(scratch_reserve(&context->scratch, shared_bytes, error));
    return context_reserve_workers(context, own_bytes, error);
}

typedef struct {
    job *jobs;
    job_function *function;
    void *argument;
} lone_jobs;

static void run_alone(void *argument, int64_t task, orthic_context *worker) {
    const lone_jobs *lone = argument;
    lone->function(lone->argument, &lone->jobs[task], worker);
}

void jobs_run(orthic_context *context, const job_list *list, job_function *function,
              void *argument) {
    fp_mode callers = fp_mode_enter();
    for (int64_t i = 0; i < list->together; i++)
        function(argument, &list->jobs[i], context);
    fp_mode_restore(callers);
    if (list->count > list->together)
        parallel_for_in_order(context, list->count - list->together, run_alone,
                              &(lone_jobs){list->jobs + list->together, function, argument});
}
