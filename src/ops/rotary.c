#include "ops/rotary.h"

#include <math.h>

#include "threads/parallel.h"

/* The index, with a fraction, of the pair that makes `turns` rotations in the original length. */
static double pair_with_turns(const rotary_speeds *s, double turns, int64_t head_size) {
    return (double)head_size * log((double)s->original_length / (2 * M_PI * turns)) /
           (2 * log(s->theta));
}

/* How much of a pair's speed is spared the factor, before that is held between 0 and 1. */
static double spared_share(const rotary_speeds *s, double speed, int64_t pair, int64_t head_size) {
    if (s->scaling == ROPE_LINEAR)
        return 0;
    if (s->scaling == ROPE_LLAMA3)
        return ((double)s->original_length * speed / (2 * M_PI) - s->low_turns) /
               (s->high_turns - s->low_turns);
    const double first = fmax(0, floor(pair_with_turns(s, s->high_turns, head_size))),
                 last =
                     fmin((double)head_size - 1, ceil(pair_with_turns(s, s->low_turns, head_size)));
    return first == last ? (double)pair <= first : 1 - ((double)pair - first) / (last - first);
}

double rotary_speed(const rotary_speeds *s, int64_t pair, int64_t head_size) {
    const double speed = pow(s->theta, -2 * (double)pair / (double)head_size);
    if (s->factor == 0)
        return speed;
    const double kept = fmin(1, fmax(0, spared_share(s, speed, pair, head_size)));
    return speed * (kept + (1 - kept) / s->factor);
}

double yarn_attention_factor(double factor) { return factor > 1 ? 1 + 0.1 * log(factor) : 1; }

double rotary_magnitude(const rotary_speeds *s) {
    if (s->scaling != ROPE_YARN)
        return 1;
    return s->attention_factor ? s->attention_factor : yarn_attention_factor(s->factor);
}

void rotary_fill_table(float *table, int64_t positions, int64_t head_size, rotary_speeds speeds,
                       bool clockwise) {
    const int64_t half = head_size / 2;
    const double magnitude = rotary_magnitude(&speeds);
    for (int64_t j = 0; j < half; j++) {
        const double frequency = (clockwise ? 1 : -1) * rotary_speed(&speeds, j, head_size);
        for (int64_t position = 0; position < positions; position++) {
            table[position * head_size + j] =
                (float)(magnitude * cos((double)position * frequency));
            table[position * head_size + half + j] =
                (float)(magnitude * sin((double)position * frequency));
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

/* The same from the source, times the gains. */
static float *load_with_gains(const rotary_problem *p, int64_t row, orthic_context *worker) {
    const int64_t width = p->heads * p->head_size;
    const float *from = element_at(p->source, p->dtype, row * p->stride);
    float *to = element_at(p->x, p->dtype, row * p->stride);
    if (p->dtype != ORTHIC_FLOAT32) {
        kernels_of(worker)->from_half(p->dtype, from, worker->scratch.data, width);
        from = to = worker->scratch.data;
    }
    kernels_of(worker)->affine(to, from, p->gains, NULL, width);
    return to;
}

static void rotate_row(const kernel_table *kernels, const rotary_problem *p, int64_t row,
                       float *values, float direction) {
    if (!p->table)
        return;
    const float *cosines = p->table + p->positions[row] * p->head_size;
    kernels->rotate(values, p->heads, p->head_size / 2, cosines, cosines + p->head_size / 2,
                    direction);
}

static void forward_row(const rotary_problem *p, int64_t row, orthic_context *worker) {
    const kernel_table *kernels = kernels_of(worker);
    float *x = p->source ? load_with_gains(p, row, worker) : load_row(p, row, worker);
    rotate_row(kernels, p, row, x, 1);
    if (p->scale)
        kernels->norm(&(norm_rows){.rows = p->heads,
                                   .width = p->head_size,
                                   .epsilon = p->epsilon,
                                   .at = {[NORM_X] = {.data = x, .stride = p->head_size},
                                          [NORM_Y] = {.data = x, .stride = p->head_size}},
                                   .scale = p->scale + row * p->heads});
    if (p->dtype != ORTHIC_FLOAT32)
        kernels->to_half(p->dtype, x, element_at(p->x, p->dtype, row * p->stride),
                         p->heads * p->head_size);
}

static void backward_row(const rotary_problem *p, int64_t row, float *dx, orthic_context *worker) {
    const kernel_table *kernels = kernels_of(worker);
    if (p->scale)
        kernels->norm_gradient(&(norm_rows){
            .rows = p->heads,
            .width = p->head_size,
            .at = {[NORM_X] = {.data = load_row(p, row, worker), .stride = p->head_size},
                   [NORM_DY] = {.data = dx, .stride = p->head_size},
                   [NORM_DX] = {.data = dx, .stride = p->head_size}},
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
