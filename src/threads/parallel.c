#include "threads/parallel.h"

#include <stdatomic.h>

#include "base/fp_mode.h"
#include "threads/pool.h"

enum { MAX_SPANS = 512 };

typedef struct {
    orthic_context *context;
    int ranges;
    task_function *task;
    void *argument;
} region;

static void work_through(void *argument, int thread) {
    const region *r = argument;
    orthic_context *workers = r->context->workers;
    fp_mode callers = fp_mode_enter();
    for (int i = 0; i < r->ranges; i++) {
        task_range *range = &workers[(thread + i) % r->ranges].tasks;
        while (atomic_load_explicit(&range->next, memory_order_relaxed) < range->end) {
            int64_t task = atomic_fetch_add_explicit(&range->next, 1, memory_order_relaxed);
            if (task < range->end)
                r->task(r->argument, task, &workers[thread]);
        }
    }
    fp_mode_restore(callers);
}

static void run_region(region r, int64_t count) {
    orthic_context *context = r.context;
    if (context->threads == 1 || count <= 1) {
        fp_mode callers = fp_mode_enter();
        for (int64_t task = 0; task < count; task++)
            r.task(r.argument, task, context->workers);
        fp_mode_restore(callers);
        return;
    }
    for (int i = 0; i < r.ranges; i++) {
        task_range *range = &context->workers[i].tasks;
        atomic_store_explicit(&range->next, count * i / r.ranges, memory_order_relaxed);
        range->end = count * (i + 1) / r.ranges;
    }
    pool_run(context->pool, context->threads, work_through, &r);
}

void parallel_for(orthic_context *context, int64_t count, task_function *task, void *argument) {
    run_region((region){context, context->threads, task, argument}, count);
}

void parallel_for_in_order(orthic_context *context, int64_t count, task_function *task,
                           void *argument) {
    run_region((region){context, 1, task, argument}, count);
}

typedef struct {
    int64_t rows, span_rows;
    span_function *span;
    span_sum_function *span_sum;
    void *argument;
    double *sums;
} span_job;

static void run_span(void *argument, int64_t task, orthic_context *worker) {
    (void)worker;
    const span_job *job = argument;
    int64_t first = task * job->span_rows, end = min_i64(job->rows, first + job->span_rows);
    if (job->span)
        job->span(job->argument, first, end);
    else
        job->sums[task] = job->span_sum(job->argument, first, end);
}

static int64_t run_spans(orthic_context *context, span_job job, int64_t row_cost) {
    job.span_rows =
        max_i64(ceil_div(SPAN_ELEMENTS, max_i64(1, row_cost)), ceil_div(job.rows, MAX_SPANS));
    if (job.span_rows > CACHE_LINE) /* keeps the spans of a flat array aligned */
        job.span_rows = round_up(job.span_rows, LINE_FLOATS);
    int64_t count = ceil_div(job.rows, job.span_rows);
    parallel_for(context, count, run_span, &job);
    return count;
}

void parallel_spans(orthic_context *context, int64_t rows, int64_t row_cost, span_function *span,
                    void *argument) {
    run_spans(context, (span_job){.rows = rows, .span = span, .argument = argument}, row_cost);
}

double parallel_sum(orthic_context *context, int64_t rows, int64_t row_cost,
                    span_sum_function *span, void *argument) {
    double sums[MAX_SPANS];
    volatile double total = 0; /* keeps the additions between the changes of mode */
    span_job job = {.rows = rows, .span_sum = span, .argument = argument, .sums = sums};
    int64_t count = run_spans(context, job, row_cost);
    fp_mode callers = fp_mode_enter();
    for (int64_t i = 0; i < count; i++)
        total += sums[i];
    fp_mode_restore(callers);
    return total;
}
