#include "ops/qk_norm.h"

#include <string.h>

#include "ops/columns.h"
#include "threads/parallel.h"

enum { TASK_ROWS = 16 };

int64_t qk_norm_worker_bytes(int64_t width) { return width * (int64_t)sizeof(float); }

/* Each task has sums of its own for the gains. */
int64_t qk_norm_shared_bytes(int64_t rows, int64_t width) {
    return size_mul(ceil_div(rows, TASK_ROWS), qk_norm_worker_bytes(width));
}

typedef struct {
    const qk_norm *norm;
    const qk_norm_gradients *gradients; /* NULL in the forward pass */
    float *sums;                        /* NULL, or [tasks, gain_elements] */
} norm_job;

static int64_t part_elements(const qk_norm *n, int part) {
    return n->parts[part].count * n->parts[part].width;
}

static int64_t row_elements(const qk_norm *n) { return part_elements(n, 0) + part_elements(n, 1); }
static int64_t gain_elements(const qk_norm *n) { return n->parts[0].width + n->parts[1].width; }

/* One part of a row, whose q and k are `x` in float32. */
static norm_rows norms_of(const qk_norm *n, int64_t row, int part, float *x) {
    const int64_t width = n->parts[part].width, of_q = n->parts[0].count;
    return (norm_rows){.rows = n->parts[part].count,
                       .width = width,
                       .epsilon = n->epsilon,
                       .at = {[NORM_X] = {.data = x + part * part_elements(n, 0), .stride = width}},
                       .scale = n->scale + row * (of_q + n->parts[1].count) + part * of_q};
}

static void backward_part(const kernel_table *kernels, const norm_job *job, int64_t row, int part,
                          norm_rows *norms) {
    const qk_norm *n = job->norm;
    const int64_t start = part * part_elements(n, 0), width = norms->width;
    float *dx = job->gradients->dx + row * n->x.row + start;
    for (int64_t at = 0; job->sums && at < part_elements(n, part); at += width)
        kernels->add_scaled(job->sums + row / TASK_ROWS * gain_elements(n) +
                                part * n->parts[0].width,
                            dx + at, element_at(norms->at[NORM_X].data, ORTHIC_FLOAT32, at), width);
    norms->weight = job->gradients->gains + start;
    norms->at[NORM_DY] = norms->at[NORM_DX] = (strided_rows){.data = dx, .stride = width};
    kernels->norm_gradient(norms);
}

static void run_row(const norm_job *job, int64_t row, orthic_context *worker) {
    const kernel_table *kernels = kernels_of(worker);
    const qk_norm *n = job->norm;
    const bool is_half = n->x.dtype != ORTHIC_FLOAT32;
    void *stored = matrix_element(&n->x, row, 0);
    float *x = is_half ? worker->scratch.data : stored;
    if (is_half)
        kernels->from_half(n->x.dtype, stored, x, row_elements(n));
    for (int part = 0; part < QK_PARTS; part++) {
        norm_rows norms = norms_of(n, row, part, x);
        if (job->gradients) {
            backward_part(kernels, job, row, part, &norms);
        } else {
            norms.at[NORM_Y] = norms.at[NORM_X];
            kernels->norm(&norms);
        }
    }
    if (is_half && !job->gradients)
        kernels->to_half(n->x.dtype, x, stored, row_elements(n));
}

static void run_task(void *argument, int64_t task, orthic_context *worker) {
    const norm_job *job = argument;
    const qk_norm *n = job->norm;
    if (job->sums)
        memset(job->sums + task * gain_elements(n), 0, (size_t)gain_elements(n) * sizeof(float));
    for (int64_t row = task * TASK_ROWS; row < min_i64(n->rows, (task + 1) * TASK_ROWS); row++)
        run_row(job, row, worker);
}

static void run_tasks(orthic_context *context, norm_job *job) {
    const qk_norm *n = job->norm;
    parallel_for(context_for_elements(context, n->rows * row_elements(n)),
                 ceil_div(n->rows, TASK_ROWS), run_task, job);
}

void qk_norm_forward(orthic_context *context, const qk_norm *norm) {
    run_tasks(context, &(norm_job){.norm = norm});
}

void qk_norm_backward(orthic_context *context, const qk_norm *norm, const qk_norm_gradients *g) {
    norm_job job = {.norm = norm,
                    .gradients = g,
                    .sums = g->dgain[0] || g->dgain[1] ? context->scratch.data : NULL};
    run_tasks(context, &job);
    for (int part = 0; part < QK_PARTS; part++)
        if (g->dgain[part])
            columns_sum(context,
                        by_rows(job.sums + part * norm->parts[0].width, gain_elements(norm)),
                        ceil_div(norm->rows, TASK_ROWS), norm->parts[part].width, g->dgain[part],
                        g->accumulate);
}
