#include "ops/rotary.h"

#include <math.h>

#include "threads/parallel.h"

static double speed_of(const rotary_speeds *s, double place) {
    const double speed = pow(s->theta, -place);
    if (s->factor == 0)
        return speed;
    const double turns = (double)s->original_length * speed / (2 * M_PI),
                 kept = fmin(1, fmax(0, (turns - s->low_turns) / (s->high_turns - s->low_turns)));
    return speed * (kept + (1 - kept) / s->factor);
}

void rotary_fill_table(float *table, int64_t positions, int64_t head_size, rotary_speeds speeds,
                       bool clockwise) {
    const int64_t half = head_size / 2;
    for (int64_t j = 0; j < half; j++) {
        const double frequency = (clockwise ? 1 : -1) * speed_of(&speeds, (double)j / (double)half);
        for (int64_t position = 0; position < positions; position++) {
            table[position * head_size + j] = (float)cos((double)position * frequency);
            table[position * head_size + half + j] = (float)sin((double)position * frequency);
        }
    }
}

typedef struct {
    const kernel_table *kernels;
    const rotary_problem *problem;
    float *dx;
} rotary_job;

static void rotate_row(const rotary_job *job, int64_t row, float *values, float direction) {
    const rotary_problem *p = job->problem;
    const float *cosines = p->table + p->positions[row] * p->head_size;
    job->kernels->rotate(values, p->heads, p->head_size / 2, cosines, cosines + p->head_size / 2,
                         direction);
}

static void forward_span(void *argument, int64_t first, int64_t end) {
    const rotary_job *job = argument;
    const rotary_problem *p = job->problem;
    for (int64_t row = first; row < end; row++) {
        float *x = p->x + row * p->stride;
        rotate_row(job, row, x, 1);
        if (p->scale)
            job->kernels->norm(
                &(norm_rows){.rows = p->heads,
                             .width = p->head_size,
                             .epsilon = p->epsilon,
                             .at = {[NORM_X] = {x, p->head_size}, [NORM_Y] = {x, p->head_size}},
                             .scale = p->scale + row * p->heads});
    }
}

static void backward_span(void *argument, int64_t first, int64_t end) {
    const rotary_job *job = argument;
    const rotary_problem *p = job->problem;
    for (int64_t row = first; row < end; row++) {
        float *dx = job->dx + row * p->stride;
        if (p->scale)
            job->kernels->norm_gradient(
                &(norm_rows){.rows = p->heads,
                             .width = p->head_size,
                             .at = {[NORM_X] = {p->x + row * p->stride, p->head_size},
                                    [NORM_DY] = {dx, p->head_size},
                                    [NORM_DX] = {dx, p->head_size}},
                             .scale = p->scale + row * p->heads});
        rotate_row(job, row, dx, -1);
    }
}

void rotary_forward(orthic_context *context, const rotary_problem *problem) {
    rotary_job job = {kernels_of(context), problem, NULL};
    parallel_spans(context, problem->rows, problem->heads * problem->head_size, forward_span, &job);
}

void rotary_backward(orthic_context *context, const rotary_problem *problem, float *dx) {
    rotary_job job = {kernels_of(context), problem, dx};
    parallel_spans(context, problem->rows, problem->heads * problem->head_size, backward_span,
                   &job);
}
