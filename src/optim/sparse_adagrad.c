#include "optim/sparse_adagrad.h"

#include <math.h>

#include "base/memory.h"
#include "threads/parallel.h"

/* Few rows are touched, so a span has thousands. The touched ones among each LISTED_ROWS are listed
 * first, so that they can be prefetched.
 */
enum { ROW_COST = 4, LISTED_ROWS = 1024, FETCH_AHEAD = 6 };

typedef struct {
    const kernel_table *kernels;
    const sparse_table *table;
    adagrad_options options;
} sparse_job;

static int64_t list_touched(const sparse_table *t, int64_t first, int64_t end, int64_t *list) {
    int64_t count = 0;
    for (int64_t row = first; row < min_i64(end, first + LISTED_ROWS); row++)
        list[count] = row, count += t->touched[row] != 0;
    return count;
}

static double squares_span(void *argument, int64_t first, int64_t end) {
    const sparse_job *job = argument;
    const sparse_table *t = job->table;
    double sum = 0;
    for (int64_t list[LISTED_ROWS] = {0}; first < end; first += LISTED_ROWS)
        for (int64_t i = 0, count = list_touched(t, first, end, list); i < count; i++) {
            prefetch_floats(t->grads + list[min_i64(i + FETCH_AHEAD, count - 1)] * t->cols,
                            t->cols);
            sum += job->kernels->sum_squares(t->grads + list[i] * t->cols, t->cols);
        }
    return sum;
}

double sparse_sum_squares(orthic_context *context, const sparse_table *table) {
    sparse_job job = {.kernels = kernels_of(context), .table = table};
    return parallel_sum(context, table->rows, ROW_COST, squares_span, &job);
}

static void update_row(const sparse_job *job, int64_t row) {
    const sparse_table *t = job->table;
    const adagrad_options *o = &job->options;
    const float *g = t->grads + row * t->cols;
    float *w = t->weights + row * t->cols;
    t->sums[row] +=
        o->gradient_scale * o->gradient_scale * job->kernels->dot(g, g, t->cols) / (float)t->cols;
    const float root = sqrtf(t->sums[row] + o->epsilon * o->epsilon);
    if (root > 0)
        job->kernels->combine(w, -o->lr * o->gradient_scale / root, g, 1, w, t->cols);
}

static void update_span(void *argument, int64_t first, int64_t end) {
    const sparse_job *job = argument;
    const sparse_table *t = job->table;
    for (int64_t list[LISTED_ROWS] = {0}; first < end; first += LISTED_ROWS)
        for (int64_t i = 0, count = list_touched(t, first, end, list); i < count; i++) {
            const int64_t next = list[min_i64(i + FETCH_AHEAD, count - 1)] * t->cols;
            prefetch_floats(t->grads + next, t->cols), prefetch_floats(t->weights + next, t->cols);
            update_row(job, list[i]);
        }
}

void sparse_adagrad_step(orthic_context *context, const sparse_table *table,
                         adagrad_options options) {
    sparse_job job = {.kernels = kernels_of(context), .table = table, .options = options};
    parallel_spans(context, table->rows, ROW_COST, update_span, &job);
}
