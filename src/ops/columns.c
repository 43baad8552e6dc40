#include "ops/columns.h"

#include <string.h>

#include "threads/parallel.h"

enum { MOST_COLS = 512, ROWS_PER_PART = 64, TASKS_PER_THREAD = 4, PARTS_BYTES = 1 << 20 };
_Static_assert(PACK_BYTES - PARTS_BYTES >= 0, "the parts lie in a packing buffer");

typedef struct {
    const kernel_table *kernels;
    matrix x;
    int64_t rows, cols;
    const float *gain, *bias;
    float *out;
    bool accumulate;
    int64_t task_cols;
    float *parts; /* NULL, or [parts of rows, cols] */
} columns_job;

static void scale_span(void *argument, int64_t first, int64_t end) {
    const columns_job *job = argument;
    const int64_t cols = job->cols;
    for (int64_t row = first; row < end; row++)
        job->kernels->affine(job->out + row * cols, matrix_element(&job->x, row, 0), job->gain,
                             job->bias, cols);
}

void columns_scale(orthic_context *context, const float *x, int64_t rows, int64_t cols,
                   const float *gain, const float *bias, float *y) {
    parallel_spans(context, rows, cols, scale_span,
                   &(columns_job){.kernels = kernels_of(context),
                                  .x = by_rows(x, cols),
                                  .cols = cols,
                                  .gain = gain,
                                  .bias = bias,
                                  .out = y});
}

/* A column's sum adds up parts of ROWS_PER_PART rows in order, which keeps a long sum accurate. */
static void add_part(const columns_job *job, int64_t first, int64_t col, int64_t cols,
                     float *part) {
    for (int64_t row = first; row < min_i64(job->rows, first + ROWS_PER_PART); row++) {
        const void *values = matrix_element(&job->x, row, col);
        float widened[MOST_COLS];
        if (job->x.dtype != ORTHIC_FLOAT32)
            job->kernels->from_half(job->x.dtype, values, widened, cols), values = widened;
        job->kernels->add_scaled(part, values, NULL, cols);
    }
}

/* Finishes some columns, from the stored parts if there are any. */
static void sum_task(void *argument, int64_t task, orthic_context *worker) {
    (void)worker;
    const columns_job *job = argument;
    const int64_t col = task * job->task_cols, cols = min_i64(job->task_cols, job->cols - col);
    if (!job->accumulate)
        memset(job->out + col, 0, (size_t)cols * sizeof(float));
    for (int64_t i = 0; i * ROWS_PER_PART < job->rows; i++) {
        float part[MOST_COLS];
        if (!job->parts)
            add_part(job, i * ROWS_PER_PART, col, cols,
                     memset(part, 0, (size_t)cols * sizeof *part));
        job->kernels->add_scaled(job->out + col,
                                 job->parts ? job->parts + i * job->cols + col : part, NULL, cols);
    }
}

static void part_task(void *argument, int64_t task, orthic_context *worker) {
    (void)worker;
    const columns_job *job = argument;
    const int64_t blocks = ceil_div(job->cols, job->task_cols), i = task / blocks,
                  col = task % blocks * job->task_cols,
                  cols = min_i64(job->task_cols, job->cols - col);
    float *part = memset(job->parts + i * job->cols + col, 0, (size_t)cols * sizeof *part);
    add_part(job, i * ROWS_PER_PART, col, cols, part);
}

/* Sets the columns of a task so that there are about `wanted` blocks of them, and returns those. */
static int64_t split_columns(columns_job *job, int64_t wanted) {
    job->task_cols = round_up(even_piece(ceil_div(job->cols, wanted), MOST_COLS), LINE_FLOATS);
    return ceil_div(job->cols, job->task_cols);
}

/* Two threads split only the columns. More would each get a sliver of every row, so they sum the
 * parts of their own rows first. Both ways add the same terms in the same order. */
void columns_sum(orthic_context *context, matrix x, int64_t rows, int64_t cols, float *sums,
                 bool accumulate) {
    context = context_for_elements(context, rows * cols);
    columns_job job = {.kernels = kernels_of(context),
                       .x = x,
                       .rows = rows,
                       .cols = cols,
                       .out = sums,
                       .accumulate = accumulate};
    const int64_t room = PARTS_BYTES / (int64_t)sizeof(float) / cols * ROWS_PER_PART;
    if (context->threads <= 2 || min_i64(rows, room) <= ROWS_PER_PART) {
        parallel_for(context, split_columns(&job, context->threads), sum_task, &job);
        return;
    }
    job.parts = context->workers->pack; /* free between products */
    for (int64_t row = 0; row < rows; row += room, job.accumulate = true) {
        job.rows = min_i64(room, rows - row), job.x = submatrix(x, row, 0);
        const int64_t parts = ceil_div(job.rows, ROWS_PER_PART),
                      wanted = ceil_div(TASKS_PER_THREAD * (int64_t)context->threads, parts);
        parallel_for(context, parts * split_columns(&job, wanted), part_task, &job);
        parallel_for(context, split_columns(&job, context->threads), sum_task, &job);
    }
}
