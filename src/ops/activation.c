#include "ops/activation.h"

#include "base/parallel.h"

typedef struct {
    const kernel_table *kernels;
    activation_kind kind;
    const float *x, *dy; /* dy is NULL in the forward pass */
    float *out;
} activation_job;

static void activation_span(void *argument, int64_t first, int64_t end) {
    const activation_job *job = argument;
    if (job->dy)
        job->kernels->activate_gradient(job->kind, job->x + first, job->dy + first,
                                        job->out + first, end - first);
    else
        job->kernels->activate(job->kind, job->x + first, job->out + first, end - first);
}

void activation_forward(orthic_context *context, activation_kind kind, const float *x, float *y,
                        int64_t count) {
    parallel_spans(context, count, 1, activation_span,
                   &(activation_job){kernels_of(context), kind, x, NULL, y});
}

void activation_backward(orthic_context *context, activation_kind kind, const float *x,
                         const float *dy, float *dx, int64_t count) {
    parallel_spans(context, count, 1, activation_span,
                   &(activation_job){kernels_of(context), kind, x, dy, dx});
}
