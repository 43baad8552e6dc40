#include "ops/rotary.h"

#include <math.h>

#include "threads/parallel.h"

double rotary_speed(const rotary_speeds *s, double place) {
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
        const double frequency =
            (clockwise ? 1 : -1) * rotary_speed(&speeds, (double)j / (double)half);
        for (int64_t position = 0; position < positions; position++) {
            table[position * head_size + j] = (float)cos((double)position * frequency);
            table[position * head_size + half + j] = (float)sin((double)position * frequency);
        }
    }
}

int64_t rotary_worker_bytes(int64_t heads, int64_t head_size) {
    return heads * head_size * (int64_t)sizeof(float);
}

typedef struct {
    const rotary_problem *problem;
    float *dx; /* NULL in the forward pass */
    int64_t task_rows;
} rotary_job;

/* The heads of a row of x as float32: in place, or in the worker's scratch. */
static float *load_row(const rotary_problem *p, int64_t row, orthic_context *worker) {
    void *x = element_at(p->x, p->dtype, row * p->stride);
    if (p->dtype == ORTHIC_FLOAT32)
        return x;
    kernels_of(worker)->from_half(p->dtype, x, worker->scratch.data, p->heads * p->head_size);
    return worker->scratch.data;
}

static void rotate_row(const kernel_table *kernels, const rotary_problem *p, int64_t row,
                       float *values, float direction) {
    const float *cosines = p->table + p->positions[row] * p->head_size;
    kernels->rotate(values, p->heads, p->head_size / 2, cosines, cosines + p->head_size / 2,
                    direction);
}

static void forward_row(const rotary_problem *p, int64_t row, orthic_context *worker) {
    const kernel_table *kernels = kernels_of(worker);
    float *x = load_row(p, row, worker);
    rotate_row(kernels, p, row, x, 1);
    if (p->scale)
        kernels->norm(
            &(norm_rows){.rows = p->heads,
                         .width = p->head_size,
                         .epsilon = p->epsilon,
                         .at = {[NORM_X] = {x, p->head_size}, [NORM_Y] = {x, p->head_size}},
                         .scale = p->scale + row * p->heads});
    if (p->dtype != ORTHIC_FLOAT32)
        kernels->to_half(p->dtype, x, element_at(p->x, p->dtype, row * p->stride),
                         p->heads * p->head_size);
}

static void backward_row(const rotary_problem *p, int64_t row, float *dx, orthic_context *worker) {
    const kernel_table *kernels = kernels_of(worker);
    if (p->scale)
        kernels->norm_gradient(
            &(norm_rows){.rows = p->heads,
                         .width = p->head_size,
                         .at = {[NORM_X] = {load_row(p, row, worker), p->head_size},
                                [NORM_DY] = {dx, p->head_size},
                                [NORM_DX] = {dx, p->head_size}},
                         .scale = p->scale + row * p->heads});
    rotate_row(kernels, p, row, dx, -1);
}

static void run_task(void *argument, int64_t task, orthic_context *worker) {
    const rotary_job *job = argument;
    const rotary_problem *p = job->problem;
    const int64_t end = min_i64(p->rows, (task + 1) * job->task_rows);
    for (int64_t row = task * job->task_rows; row < end; row++)
        if (job->dx)
            backward_row(p, row, job->dx + row * p->stride, worker);
        else
            forward_row(p, row, worker);
}

static void run_tasks(orthic_context *context, const rotary_problem *p, float *dx) {
    const int64_t most = ceil_div(SPAN_ELEMENTS, p->heads * p->head_size);
    rotary_job job = {.problem = p, .dx = dx, .task_rows = even_piece(max_i64(p->rows, 1), most)};
    parallel_for(context, ceil_div(p->rows, job.task_rows), run_task, &job);
}

void rotary_forward(orthic_context *context, const rotary_problem *problem) {
    run_tasks(context, problem, NULL);
}

void rotary_backward(orthic_context *context, const rotary_problem *problem, float *dx) {
    run_tasks(context, problem, dx);
}
