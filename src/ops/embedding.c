#include "ops/embedding.h"

#include <string.h>

#include "threads/parallel.h"

typedef struct {
    const kernel_table *kernels;
    const embedding_problem *problem;
    const float *from;
    float *to;
    bool accumulate;
} embedding_job;

static void forward_span(void *argument, int64_t first, int64_t end) {
    const embedding_job *job = argument;
    const embedding_problem *p = job->problem;
    for (int64_t row = first; row < end; row++) {
        float *out = job->to + row * p->width;
        memcpy(out, job->from + p->tokens[row] * p->width, (size_t)p->width * sizeof(float));
        if (p->positions)
            job->kernels->add_scaled(out, p->positions + row % p->length * p->width, NULL,
                                     p->width);
    }
}

void embedding_forward(orthic_context *context, const embedding_problem *problem,
                       const float *table, float *out) {
    embedding_job job = {kernels_of(context), problem, table, out};
    parallel_spans(context, problem->rows, problem->width, forward_span, &job);
}

/* A thread owns tokens [first, end), so each row of the table is summed in the order of the batch.
 */
static void backward_span(void *argument, int64_t first, int64_t end) {
    const embedding_job *job = argument;
    const int64_t width = job->problem->width;
    if (!job->accumulate)
        memset(job->to + first * width, 0, (size_t)((end - first) * width) * sizeof(float));
    for (int64_t row = 0; row < job->problem->rows; row++) {
        int64_t token = job->problem->tokens[row];
        if (token >= first && token < end)
            job->kernels->combine(job->to + token * width, 1, job->to + token * width, 1,
                                  job->from + row * width, width);
    }
}

void embedding_backward(orthic_context *context, const embedding_problem *problem,
                        const float *dout, float *dtable, bool accumulate) {
    embedding_job job = {kernels_of(context), problem, dout, dtable, accumulate};
    int64_t cost = problem->width * (1 + problem->rows / problem->vocab);
    parallel_spans(context, problem->vocab, cost, backward_span, &job);
}
