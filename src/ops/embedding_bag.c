#include "ops/embedding_bag.h"

#include <string.h>

#include "base/memory.h"
#include "ops/weight_row.h"
#include "threads/parallel.h"

enum { FETCH_AHEAD = 12 }; /* indices: the rows of a large table are not in cache */

typedef struct {
    const kernel_table *kernels;
    const embedding_bag *problem;
    matrix table, out; /* the latter is dout in the backward pass */
    table_gradient gradient;
    int64_t owned_rows; /* of the table, by each task of the backward pass */
} bag_job;

static void add_row(const bag_job *job, int64_t index, int64_t row) {
    const embedding_bag *p = job->problem;
    for (int64_t col = 0; col < p->width; col += WEIGHT_PART_COLS) {
        const int64_t cols = min_i64(WEIGHT_PART_COLS, p->width - col);
        float room[WEIGHT_PART_COLS], sum_room[WEIGHT_PART_COLS];
        const float *part =
            weight_row_part(job->kernels, submatrix(job->table, index, col), cols, room);
        const matrix out = submatrix(job->out, row, col);
        float *sum = out.dtype == ORTHIC_FLOAT32 ? out.data : sum_room;
        job->kernels->combine(sum, p->scale, part, 1, weight_row_part(job->kernels, out, cols, sum),
                              cols);
        if (out.dtype != ORTHIC_FLOAT32)
            job->kernels->to_half(out.dtype, sum, out.data, cols);
    }
}

static void forward_span(void *argument, int64_t first, int64_t end) {
    const bag_job *job = argument;
    const embedding_bag *p = job->problem;
    const int64_t fetched_end = job->table.dtype == ORTHIC_FLOAT32 ? end * p->bag_size : 0;
    for (int64_t row = first; row < end; row++)
        for (int64_t i = row * p->bag_size; i < (row + 1) * p->bag_size; i++) {
            if (i + FETCH_AHEAD < fetched_end && p->indices[i + FETCH_AHEAD] != NO_ROW)
                prefetch_floats(matrix_element(&job->table, p->indices[i + FETCH_AHEAD], 0),
                                p->width);
            if (p->indices[i] != NO_ROW)
                add_row(job, p->indices[i], row);
        }
}

void embedding_bag_forward(orthic_context *context, const embedding_bag *problem, matrix table,
                           matrix out) {
    bag_job job = {.kernels = kernels_of(context), .problem = problem, .table = table, .out = out};
    parallel_spans(context, problem->rows, problem->bag_size * problem->width, forward_span, &job);
}

/* A task owns a range of the table, so each of its rows is summed in the order of the batch. */
static void backward_task(void *argument, int64_t task, orthic_context *worker) {
    (void)worker;
    const bag_job *job = argument;
    const embedding_bag *p = job->problem;
    const table_gradient *g = &job->gradient;
    const int64_t first = task * job->owned_rows, count = p->rows * p->bag_size,
                  end = min_i64(p->table_rows, first + job->owned_rows);
    if (!g->accumulate && g->touched)
        memset(g->touched + first, 0, (size_t)(end - first));
    else if (!g->accumulate)
        memset(g->values + first * p->width, 0, (size_t)((end - first) * p->width) * sizeof(float));
    for (int64_t i = 0; i < count; i++) {
        const int64_t index = p->indices[i], next = p->indices[min_i64(i + FETCH_AHEAD, count - 1)];
        if (next >= first && next < end)
            prefetch_floats(g->values + next * p->width, p->width);
        if (index < first || index >= end)
            continue;
        float *sum = g->values + index * p->width;
        const float *term = matrix_element(&job->out, i / p->bag_size, 0);
        if (g->touched && !g->touched[index])
            job->kernels->scale(sum, p->scale, term, p->width), g->touched[index] = true;
        else
            job->kernels->combine(sum, 1, sum, p->scale, term, p->width);
    }
}

void embedding_bag_backward(orthic_context *context, const embedding_bag *problem, matrix dout,
                            table_gradient gradient) {
    bag_job job = {.kernels = kernels_of(context),
                   .problem = problem,
                   .out = dout,
                   .gradient = gradient,
                   .owned_rows =
                       round_up(ceil_div(problem->table_rows, context->threads), CACHE_LINE)};
    parallel_for(context, ceil_div(problem->table_rows, job.owned_rows), backward_task, &job);
}
