#include "ops/embedding.h"

#include <math.h>
#include <string.h>

#include "ops/weight_row.h"
#include "threads/parallel.h"

enum { PART_ROWS = 64, PART_COLS = 512 };

typedef struct {
    const kernel_table *kernels;
    const embedding_problem *problem;
    const float *from;
    float *to;
    bool accumulate;
    matrix table; /* in place of `from`, for the forward pass */
} embedding_job;

static float scale_of(const embedding_problem *p) {
    return p->is_scaled ? sqrtf((float)p->width) : 1;
}

static void look_up(const embedding_job *job, int64_t token, float *out) {
    const int64_t width = job->problem->width;
    for (int64_t col = 0; col < width; col += WEIGHT_PART_COLS) {
        const int64_t cols = min_i64(WEIGHT_PART_COLS, width - col);
        const float *part =
            weight_row_part(job->kernels, submatrix(job->table, token, col), cols, out + col);
        if (part != out + col)
            memcpy(out + col, part, (size_t)cols * sizeof *out);
    }
}

static void forward_span(void *argument, int64_t first, int64_t end) {
    const embedding_job *job = argument;
    const embedding_problem *p = job->problem;
    for (int64_t row = first; row < end; row++) {
        float *out = job->to + row * p->width;
        look_up(job, p->tokens[row], out);
        if (p->is_scaled)
            job->kernels->scale(out, scale_of(p), out, p->width);
        if (p->position_table)
            job->kernels->add_scaled(out, p->position_table + p->positions[row] * p->width, NULL,
                                     p->width);
    }
}

void embedding_forward(orthic_context *context, const embedding_problem *problem, matrix table,
                       float *out) {
    embedding_job job = {
        .kernels = kernels_of(context), .problem = problem, .to = out, .table = table};
    parallel_spans(context, problem->rows, problem->width, forward_span, &job);
}

void embedding_backward(orthic_context *context, const embedding_problem *problem,
                        const float *dout, table_gradient gradient) {
    const embedding_bag bag = {.rows = problem->rows,
                               .bag_size = 1,
                               .table_rows = problem->vocab,
                               .width = problem->width,
                               .indices = problem->tokens,
                               .scale = scale_of(problem)};
    embedding_bag_backward(context, &bag, by_rows(dout, problem->width), gradient);
}

/* Sums these rows of dout before adding them to `sums`, which keeps a long sum accurate. */
static void add_part(const embedding_job *job, const int64_t *rows, int64_t count, float *sums) {
    const int64_t width = job->problem->width;
    for (int64_t col = 0; col < width; col += PART_COLS) {
        const int64_t cols = min_i64(PART_COLS, width - col);
        float part[PART_COLS] = {0};
        for (int64_t i = 0; i < count; i++)
            job->kernels->add_scaled(part, job->from + rows[i] * width + col, NULL, cols);
        job->kernels->add_scaled(sums + col, part, NULL, cols);
    }
}

static void positions_span(void *argument, int64_t first, int64_t end) {
    const embedding_job *job = argument;
    const embedding_problem *p = job->problem;
    for (int64_t position = first; position < end; position++) {
        float *sums = job->to + position * p->width;
        if (!job->accumulate)
            memset(sums, 0, (size_t)p->width * sizeof(float));
        for (int64_t row = 0; row < p->rows;) {
            int64_t rows[PART_ROWS], count = 0;
            for (; row < p->rows && count < PART_ROWS; row++)
                if (p->positions[row] == position)
                    rows[count++] = row;
            add_part(job, rows, count, sums);
        }
    }
}

void embedding_positions_backward(orthic_context *context, const embedding_problem *problem,
                                  const float *dout, float *dtable, bool accumulate) {
    embedding_job job = {.kernels = kernels_of(context),
                         .problem = problem,
                         .from = dout,
                         .to = dtable,
                         .accumulate = accumulate};
    int64_t used = 0;
    for (int64_t row = 0; row < problem->rows; row++)
        used = max_i64(used, problem->positions[row] + 1);
    parallel_spans(context, used, problem->rows + problem->width, positions_span, &job);
    if (!accumulate)
        memset(dtable + used * problem->width, 0,
               (size_t)((problem->max_positions - used) * problem->width) * sizeof(float));
}
