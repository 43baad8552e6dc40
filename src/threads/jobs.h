/* Shares jobs of any mix of sizes among the threads. Most run whole on one thread, in its cache and
 * without barriers. Where that would leave threads idle, the large ones run on teams, and one that
 * is most of the work runs on all threads. A job must give the same bits on any of these. */
#pragma once

#include "threads/team.h"

typedef struct {
    int64_t item, first, rows, cols; /* the caller's: what the job works on */
    double work;                     /* about its multiply-adds */
    int64_t scratch_bytes;
    double result; /* the caller's */
} job;

/* The first `together` jobs run on all threads, one by one. Each team then starts with one of the
 * next, in order. The rest are a queue. */
typedef struct {
    job *jobs; /* in the context's plan buffer, as the teams are */
    int64_t count, together;
    team_set teams;
} job_list;

/* Makes room for `count` jobs, which the caller then fills in. */
orthic_status jobs_allocate(orthic_context *context, int64_t count, job_list *list,
                            orthic_error *error);

/* The most work first, in an order that does not depend on the threads. */
void jobs_sort(job *jobs, int64_t count);

/* Sorts the jobs, forms the teams, and gives each worker scratch for the jobs that can come to it.
 */
orthic_status jobs_schedule(orthic_context *context, job_list *list, orthic_error *error);

/* `context` is the one to compute on. Its scratch has the job's scratch_bytes, and may be that of
 * one of its workers. */
typedef void job_function(void *argument, job *job, orthic_context *context);
void jobs_run(orthic_context *context, const job_list *list, job_function *function,
              void *argument);
