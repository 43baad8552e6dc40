/* A task takes its rows through all steps a few at a time, while they are in the first cache. */
#include "ops/affine_norm.h"

#include <string.h>

#include "ops/columns.h"
#include "ops/norm.h"
#include "threads/parallel.h"

enum { TASK_ROWS = 32, SHORT_TASK_ROWS = 8, CHUNK_FLOATS = 4096 };

static int64_t chunk_rows(int64_t width) { return round_up(ceil_div(CHUNK_FLOATS, width), 2); }

int64_t affine_norm_worker_bytes(int64_t width) {
    return chunk_rows(width) * width * (int64_t)sizeof(float);
}

/* Each task has sums of its own for dgain and dbias. */
int64_t affine_norm_shared_bytes(int64_t rows, int64_t width) {
    return size_mul(ceil_div(rows, TASK_ROWS), 2 * width * (int64_t)sizeof(float));
}

typedef struct {
    const affine_norm *norm;
    const float *x;
    void *y;
    float *y_sums; /* in place of y */
    const affine_norm_gradients *gradients;
    float *sums; /* [tasks, 2, width] */
} norm_job;

static bool is_bf16(const affine_norm *n) { return n->normalized.dtype == ORTHIC_BFLOAT16; }

static strided_rows rows_from(const affine_norm *n, const float *all, int64_t row) {
    return (strided_rows){.data = element_at(all, ORTHIC_FLOAT32, row * n->width),
                          .stride = n->width};
}

static norm_rows chunk_of(const affine_norm *n, int64_t row, int64_t rows) {
    return (norm_rows){.rows = rows,
                       .width = n->width,
                       .centered = n->centered,
                       .epsilon = n->epsilon,
                       .scale = n->scale + row};
}

static norm_rows forward_rows(const norm_job *job, int64_t row, int64_t rows, float *normalized) {
    norm_rows chunk = chunk_of(job->norm, row, rows);
    chunk.at[NORM_X] = rows_from(job->norm, job->x, row);
    chunk.at[NORM_Y] = rows_from(job->norm, normalized, 0);
    return chunk;
}

static norm_rows backward_rows(const norm_job *job, int64_t row, int64_t rows,
                               const float *normalized) {
    const affine_norm *n = job->norm;
    const affine_norm_gradients *g = job->gradients;
    norm_rows chunk = chunk_of(n, row, rows);
    chunk.weight = n->gain;
    chunk.at[NORM_X] = rows_from(n, normalized, 0);
    chunk.at[NORM_DY] = rows_from(n, g->dy, row);
    chunk.at[NORM_DSUM] = rows_from(n, g->adds_to_dx ? g->dx : NULL, row);
    chunk.at[NORM_DX] = rows_from(n, g->dx, row);
    return chunk;
}

static void forward_chunk(const norm_job *job, int64_t row, int64_t rows, orthic_context *worker) {
    const kernel_table *kernels = kernels_of(worker);
    const affine_norm *n = job->norm;
    const int64_t count = rows * n->width;
    void *saved = matrix_element(&n->normalized, row, 0),
         *y = element_at(job->y, n->normalized.dtype, row * n->width);
    float *normalized = is_bf16(n) ? worker->scratch.data : saved;
    const norm_rows chunk = forward_rows(job, row, rows, normalized);
    kernels->norm(&chunk);
    if (is_bf16(n))
        kernels->to_half(ORTHIC_BFLOAT16, normalized, saved, count);
    for (int64_t at = 0; job->y_sums && at < count; at += n->width)
        kernels->add_scaled(job->y_sums + row * n->width + at, normalized + at, n->gain, n->width);
    if (!n->gain || job->y_sums)
        return;
    if (is_bf16(n)) /* so that y is what the backward pass makes of the saved rows */
        kernels->from_half(ORTHIC_BFLOAT16, saved, normalized, count);
    float *result = is_bf16(n) ? normalized : y;
    for (int64_t at = 0; at < count; at += n->width)
        kernels->affine(result + at, normalized + at, n->gain, n->bias, n->width);
    if (is_bf16(n))
        kernels->to_half(ORTHIC_BFLOAT16, result, y, count);
}

static void backward_chunk(const norm_job *job, int64_t row, int64_t rows, orthic_context *worker) {
    const kernel_table *kernels = kernels_of(worker);
    const affine_norm *n = job->norm;
    const affine_norm_gradients *g = job->gradients;
    const void *saved = matrix_element(&n->normalized, row, 0);
    const float *normalized = is_bf16(n) ? worker->scratch.data : saved,
                *dy = g->dy + row * n->width;
    if (is_bf16(n))
        kernels->from_half(ORTHIC_BFLOAT16, saved, worker->scratch.data, rows * n->width);
    const norm_rows chunk = backward_rows(job, row, rows, normalized);
    if (g->dx)
        kernels->norm_gradient(&chunk);
    float *sums = element_at(job->sums, ORTHIC_FLOAT32, row / TASK_ROWS * 2 * n->width);
    for (int64_t at = 0; at < rows * n->width; at += n->width) {
        if (g->dgain)
            kernels->add_scaled(sums, dy + at, normalized + at, n->width);
        if (g->dbias)
            kernels->add_scaled(sums + n->width, dy + at, NULL, n->width);
    }
}

/* Short tasks spread the few rows of a step of generation over the threads. The backward pass keeps
 * one size, because the size decides its bits.
 */
static int64_t task_rows(const norm_job *job) {
    return !job->gradients && job->norm->rows < 2 * (int64_t)TASK_ROWS ? SHORT_TASK_ROWS
                                                                       : TASK_ROWS;
}

static void run_task(void *argument, int64_t task, orthic_context *worker) {
    const norm_job *job = argument;
    const affine_norm *n = job->norm;
    const int64_t end = min_i64(n->rows, (task + 1) * task_rows(job)), most = chunk_rows(n->width);
    if (job->sums)
        memset(job->sums + task * 2 * n->width, 0, 2 * (size_t)n->width * sizeof(float));
    for (int64_t row = task * task_rows(job); row < end; row += most)
        (job->gradients ? backward_chunk : forward_chunk)(job, row, min_i64(most, end - row),
                                                          worker);
}

static void run_tasks(orthic_context *context, norm_job *job) {
    const affine_norm *n = job->norm;
    parallel_for(context_for_elements(context, n->rows * n->width),
                 ceil_div(n->rows, task_rows(job)), run_task, job);
}

void affine_norm_forward(orthic_context *context, const affine_norm *norm, const float *x,
                         void *y) {
    norm_job job = {.norm = norm, .x = x, .y = y};
    if (norm->gain || is_bf16(norm))
        run_tasks(context, &job);
    else
        norm_run(context,
                 &(norm_problem){.all = forward_rows(&job, 0, norm->rows, norm->normalized.data)});
}

void affine_norm_add(orthic_context *context, const affine_norm *norm, const float *x,
                     float *sums) {
    run_tasks(context, &(norm_job){.norm = norm, .x = x, .y_sums = sums});
}

void affine_norm_backward(orthic_context *context, const affine_norm *norm,
                          const affine_norm_gradients *g) {
    const bool has_sums = g->dgain || g->dbias;
    norm_job job = {.norm = norm, .gradients = g, .sums = has_sums ? context->scratch.data : NULL};
    if (has_sums || (g->dx && is_bf16(norm)))
        run_tasks(context, &job);
    else if (g->dx)
        norm_run(context,
                 &(norm_problem){.all = backward_rows(&job, 0, norm->rows, norm->normalized.data)});
    float *const results[] = {g->dgain, g->dbias};
    for (int i = 0; i < COUNT_OF(results); i++)
        if (results[i])
            columns_sum(context, by_rows(job.sums + i * norm->width, 2 * norm->width),
                        ceil_div(norm->rows, TASK_ROWS), norm->width, results[i], g->accumulate);
}
