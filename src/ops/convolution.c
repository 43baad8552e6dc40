#include "ops/convolution.h"

#include "ops/columns.h"
#include "threads/parallel.h"

/* A part has its own sums for the weights' gradient, which are added in order. */
enum { PART_ROWS = 64 };

typedef struct {
    const kernel_table *kernels;
    const short_convolution *problem;
    void *y;
    convolution_gradients gradients;
    float *part_sums; /* [parts, taps, width] */
} convolution_job;

static void forward_span(void *argument, int64_t first, int64_t end) {
    const convolution_job *job = argument;
    job->kernels->convolve(job->problem, first, end, job->y);
}

void convolution_forward(orthic_context *context, const short_convolution *problem, void *y) {
    convolution_job job = {.kernels = kernels_of(context), .problem = problem, .y = y};
    parallel_spans(context, problem->rows, problem->width, forward_span, &job);
}

int64_t convolution_shared_bytes(int64_t rows, int64_t width, int64_t taps) {
    return size_mul(ceil_div(rows, PART_ROWS), taps * width * (int64_t)sizeof(float));
}

static void backward_part(void *argument, int64_t part, orthic_context *worker) {
    (void)worker;
    const convolution_job *job = argument;
    const short_convolution *p = job->problem;
    job->kernels->convolve_gradient(p, part * PART_ROWS, min_i64(p->rows, (part + 1) * PART_ROWS),
                                    job->gradients.dy, job->gradients.dx,
                                    job->part_sums + part * p->taps * p->width);
}

void convolution_backward(orthic_context *context, const short_convolution *problem,
                          const convolution_gradients *gradients) {
    const int64_t parts = ceil_div(problem->rows, PART_ROWS), size = problem->taps * problem->width;
    convolution_job job = {.kernels = kernels_of(context),
                           .problem = problem,
                           .gradients = *gradients,
                           .part_sums = context->scratch.data};
    parallel_for(context, parts, backward_part, &job);
    if (gradients->dweights)
        columns_sum(context, by_rows(job.part_sums, size), parts, size, gradients->dweights,
                    gradients->accumulate);
}
