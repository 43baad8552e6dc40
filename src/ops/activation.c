#include "ops/activation.h"

#include "threads/parallel.h"

typedef struct {
    const kernel_table *kernels;
    const activation_problem *problem;
    float *y;
    const float *dy; /* one of these two is NULL */
} activation_job;

static void activation_span(void *argument, int64_t first, int64_t end) {
    const activation_job *job = argument;
    const activation_problem *p = job->problem;
    for (int64_t row = first; row < end; row++) {
        float *x = p->x + row * p->width * (1 + p->is_gated),
              *factor = p->is_gated ? x + p->width : NULL;
        if (job->dy)
            job->kernels->activate_gradient(p->kind, x, factor, job->dy + row * p->width, p->width);
        else
            job->kernels->activate(p->kind, x, factor, job->y + row * p->width, p->width);
    }
}

void activation_forward(orthic_context *context, const activation_problem *problem, float *y) {
    parallel_spans(context, problem->rows, problem->width, activation_span,
                   &(activation_job){kernels_of(context), problem, y, NULL});
}

void activation_backward(orthic_context *context, const activation_problem *problem,
                         const float *dy) {
    parallel_spans(context, problem->rows, problem->width, activation_span,
                   &(activation_job){kernels_of(context), problem, NULL, dy});
}
