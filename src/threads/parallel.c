#include "threads/parallel.h"

#include <stdatomic.h>

#include "base/fp_mode.h"
#include "threads/pool.h"
#include "threads/team.h"

/* The number of sums decides the bits. The other limit gives 192 threads eight spans each. */
enum { MAX_SUMS = 512, MAX_SPANS = 1536, SMALLEST_PAGE = 4096 };

typedef struct {
    orthic_context *context;
    int ranges;
    task_function *task;
    void *argument;
    /* Every task has been started. Spares the threads that end last a look at every range. */
    _Atomic bool is_drained;
} region;

static void work_through(void *argument, int thread) {
    region *r = argument;
    orthic_context *workers = r->context->workers;
    fp_mode callers = fp_mode_enter();
    int i = 0;
    for (; i < r->ranges && !atomic_load_explicit(&r->is_drained, memory_order_relaxed); i++) {
        task_range *range = &workers[(thread + i) % r->ranges].tasks;
        while (atomic_load_explicit(&range->next, memory_order_relaxed) < range->end) {
            int64_t task = atomic_fetch_add_explicit(&range->next, 1, memory_order_relaxed);
            if (task < range->end)
                r->task(r->argument, task, &workers[thread]);
        }
    }
    if (i == r->ranges && r->ranges > 2)
        atomic_store_explicit(&r->is_drained, true, memory_order_relaxed);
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
    if (context->team)
        team_run_region(context->team, work_through, &r);
    else
        pool_run(context->pool, context->threads, work_through, &r);
}

void parallel_for(orthic_context *context, int64_t count, task_function *task, void *argument) {
    run_region(
        (region){
            .context = context, .ranges = context->threads, .task = task, .argument = argument},
        count);
}

void parallel_for_in_order(orthic_context *context, int64_t count, task_function *task,
                           void *argument) {
    run_region((region){.context = context, .ranges = 1, .task = task, .argument = argument},
               count);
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
    job.span_rows = max_i64(ceil_div(SPAN_ELEMENTS, max_i64(1, row_cost)),
                            ceil_div(job.rows, job.sums ? MAX_SUMS : MAX_SPANS));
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
    double sums[MAX_SUMS];
    volatile double total = 0; /* keeps the additions between the changes of mode */
    span_job job = {.rows = rows, .span_sum = span, .argument = argument, .sums = sums};
    int64_t count = run_spans(context, job, row_cost);
    fp_mode callers = fp_mode_enter();
    for (int64_t i = 0; i < count; i++)
        total += sums[i];
    fp_mode_restore(callers);
    return total;
}

typedef struct {
    const orthic_context *context;
    volatile char *memory;
    int64_t bytes;
} touch_job;

/* Huge pages go to the domains in turn, and within a domain to its workers in turn. */
static void touch_pages(void *argument, int64_t task, orthic_context *worker) {
    (void)worker;
    const touch_job *job = argument;
    const orthic_context *workers = job->context->workers;
    int64_t domains = 0, domain = 0, members = 0, member = 0;
    for (int i = 0; i < job->context->threads; i++) {
        domains += i == 0 || workers[i].domain != workers[i - 1].domain;
        if (i == task)
            domain = domains - 1, member = members;
        members += workers[i].domain == workers[task].domain;
    }
    for (int64_t start = (member * domains + domain) * HUGE_PAGE; start < job->bytes;
         start += members * domains * HUGE_PAGE)
        for (int64_t at = start; at < min_i64(job->bytes, start + HUGE_PAGE); at += SMALLEST_PAGE)
            job->memory[at] = 0;
}

void parallel_first_touch(orthic_context *context, void *memory, int64_t bytes) {
    if (context->workers[0].domain != context->workers[context->threads - 1].domain)
        parallel_for(context, context->threads, touch_pages,
                     &(touch_job){.context = context, .memory = memory, .bytes = bytes});
}
