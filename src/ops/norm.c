#include "ops/norm.h"

#include "base/parallel.h"

enum { COLUMN_GROUP = CACHE_LINE / sizeof(float), SUM_ROWS = 256 };

typedef struct {
    const kernel_table *kernels;
    norm_rows rows;
} forward_job;

static void forward_span(void *argument, int64_t first, int64_t end) {
    const forward_job *job = argument;
    norm_rows part = job->rows;
    part.rows = end - first;
    part.x += first * part.stride;
    part.y += first * part.stride;
    part.normalized = part.normalized ? part.normalized + first * part.stride : NULL;
    part.scale = part.scale ? part.scale + first : NULL;
    job->kernels->norm(&part);
}

void norm_forward(orthic_context *context, norm_rows job) {
    parallel_spans(context, job.rows, job.width, forward_span,
                   &(forward_job){kernels_of(context), job});
}

typedef struct {
    const kernel_table *kernels;
    norm_gradient_rows rows;
    float *dweight, *dbias;
} backward_job;

static norm_gradient_rows rows_of(norm_gradient_rows all, int64_t first, int64_t end) {
    all.rows = end - first;
    all.normalized += first * all.stride;
    all.dy += first * all.stride;
    all.dx += first * all.stride;
    all.scale += first;
    return all;
}

static void backward_span(void *argument, int64_t first, int64_t end) {
    const backward_job *job = argument;
    norm_gradient_rows part = rows_of(job->rows, first, end);
    job->kernels->norm_gradient(&part);
}

/* A thread owns whole columns, so the order of each sum is fixed. */
static void parameter_span(void *argument, int64_t first, int64_t end) {
    const backward_job *job = argument;
    const int64_t column = first * COLUMN_GROUP;
    for (int64_t row = 0; row < job->rows.rows; row += SUM_ROWS) {
        norm_gradient_rows part = rows_of(job->rows, row, min_i64(job->rows.rows, row + SUM_ROWS));
        part.width = min_i64(part.width, end * COLUMN_GROUP) - column;
        part.normalized += column;
        part.dy += column;
        job->kernels->norm_parameter_gradient(&part, job->dweight ? job->dweight + column : NULL,
                                              job->dbias ? job->dbias + column : NULL);
    }
}

void norm_backward(orthic_context *context, norm_gradient_rows job, float *dweight, float *dbias) {
    backward_job shared = {kernels_of(context), job, dweight, dbias};
    if (dweight || dbias) /* first, since dx may overwrite dy */
        parallel_spans(context, ceil_div(job.width, COLUMN_GROUP), job.rows * COLUMN_GROUP,
                       parameter_span, &shared);
    parallel_spans(context, job.rows, job.width, backward_span, &shared);
}
