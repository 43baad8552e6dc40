#include "ops/columns.h"

#include <string.h>

#include "threads/parallel.h"

enum { MOST_COLS = 512, ROWS_PER_PART = 64 };

typedef struct {
    const kernel_table *kernels;
    dense_matrix x;
    const float *factor, *bias;
    float *out;
    bool accumulate;
    int64_t task_cols;
} columns_job;

static void scale_span(void *argument, int64_t first, int64_t end) {
    const columns_job *job = argument;
    const int64_t cols = job->x.cols;
    for (int64_t row = first; row < end; row++)
        job->kernels->affine(job->out + row * cols, job->x.values + row * cols, job->factor,
                             job->bias, cols);
}

void columns_scale(orthic_context *context, dense_matrix x, const float *gain, const float *bias,
                   float *y) {
    parallel_spans(context, x.rows, x.cols, scale_span,
                   &(columns_job){kernels_of(context), x, gain, bias, y});
}

/* Each column is summed alone, in parts that keep a long sum accurate. */
static void sum_task(void *argument, int64_t task, orthic_context *worker) {
    (void)worker;
    const columns_job *job = argument;
    const int64_t col = task * job->task_cols, cols = min_i64(job->task_cols, job->x.cols - col);
    if (!job->accumulate)
        memset(job->out + col, 0, (size_t)cols * sizeof(float));
    for (int64_t first = 0; first < job->x.rows; first += ROWS_PER_PART) {
        float part[MOST_COLS] = {0};
        for (int64_t row = first; row < min_i64(job->x.rows, first + ROWS_PER_PART); row++) {
            const int64_t at = row * job->x.cols + col;
            job->kernels->add_scaled(part, job->x.values + at,
                                     job->factor ? job->factor + at : NULL, cols);
        }
        job->kernels->add_scaled(job->out + col, part, NULL, cols);
    }
}

void columns_sum(orthic_context *context, dense_matrix x, const float *factor, float *sums,
                 bool accumulate) {
    context = context_for_elements(context, x.rows * x.cols);
    const int64_t each =
        round_up(even_piece(ceil_div(x.cols, context->threads), MOST_COLS), LINE_FLOATS);
    parallel_for(context, ceil_div(x.cols, each), sum_task,
                 &(columns_job){kernels_of(context), x, factor, NULL, sums, accumulate, each});
}
