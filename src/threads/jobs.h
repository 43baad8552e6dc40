/* Shares jobs of any mix of sizes among the threads. Most run whole on one thread, in its cache and
 * without barriers. Those that would leave other threads idle run on all threads, one by one.
 * A job must give the same bits either way. */
#pragma once

#include "threads/context.h"

typedef struct {
    int64_t item, first, rows, cols; /* the caller's: what the job works on */
    double work;                     /* about its multiply-adds */
    int64_t scratch_bytes;
    double result; /* the caller's */
} job;

typedef struct {
    job *jobs;               /* in the context's plan buffer */
    int64_t count, together; /* the first `together` run on all threads */
} job_list;

/* Makes room for `count` jobs, which the caller then fills in. */
orthic_status jobs_allocate(orthic_context *context, int64_t count, job_list *list,
                            orthic_error *error);

/* The most work first, in an order that does not depend on the threads. */
void jobs_sort(job *jobs, int64_t count);

/* Sorts the jobs, and reserves their scratch. */
orthic_status jobs_schedule(orthic_context *context, job_list *list, orthic_error *error);

/* `context` is the one to compute on; its scratch has the job's scratch_bytes. */
typedef void job_function(void *argument, job *job, orthic_context *context);
void jobs_run(orthic_context *context, const job_list *list, job_function *function,
              void *argument);
