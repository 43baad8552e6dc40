#include "ops/head/sliced_loss.h"

#include <math.h>
#include <string.h>

#include "matmul/packed.h"
#include "ops/head/token_sample.h"
#include "ops/weight_row.h"
#include "threads/parallel.h"

typedef struct {
    token_sample others; /* all but the target; in the end with the gradient as their weights */
    float target;        /* its logit; in the end its gradient */
} row_state;

/* A cache line longer than a slice, so that the rows fall into different cache sets. */
static int64_t logit_stride(int64_t vocabulary) {
    return round_up(min_i64(vocabulary, SLICE_TOKENS), LINE_FLOATS) + LINE_FLOATS;
}

int64_t sliced_loss_floats(int64_t chunk_rows, int64_t vocabulary) {
    return chunk_rows * (logit_stride(vocabulary) + (int64_t)(sizeof(row_state) / sizeof(float)));
}

typedef struct {
    const kernel_table *kernels;
    const head_loss_problem *problem;
    linear_problem slice; /* of the chunk's rows */
    int64_t row, token;   /* the first of each */
    row_state *states;
} chunk_job;

static int32_t target_of(const chunk_job *job, int64_t row) {
    return job->problem->targets[job->row + row];
}

static void take_slice(void *argument, int64_t first, int64_t end) {
    const chunk_job *job = argument;
    for (int64_t row = first; row < end; row++) {
        row_state *state = &job->states[row];
        float *logits = matrix_element(&job->slice.y, row, 0);
        const int64_t place = target_of(job, row) - job->token;
        if (job->token == 0)
            token_sample_begin(&state->others, (uint64_t)target_of(job, row));
        if (target_of(job, row) == IGNORED_TARGET)
            continue;
        if (place >= 0 && place < job->slice.outputs)
            state->target = logits[place], logits[place] = -INFINITY;
        token_sample_add(job->kernels, &state->others, logits, job->token, job->slice.outputs,
                         job->problem->gradient_weight != 0);
    }
}

/* sums += factor * the first row of `from` */
static void add_row(const kernel_table *kernels, matrix from, int64_t width, float factor,
                    float *sums) {
    for (int64_t col = 0; col < width; col += WEIGHT_PART_COLS) {
        const int64_t cols = min_i64(WEIGHT_PART_COLS, width - col);
        float room[WEIGHT_PART_COLS];
        kernels->combine(sums + col, 1, sums + col, factor,
                         weight_row_part(kernels, submatrix(from, 0, col), cols, room), cols);
    }
}

/* The weights add up to zero, as the exact ones do: what all tokens have in common drops out. */
static void weigh_tokens(row_state *state, double unit) {
    token_sample *others = &state->others;
    token_sample_finish(others);
    state->target = isfinite(unit * others->mass) ? 0 : NAN;
    for (int32_t i = 0; i < others->count; i++)
        state->target -= others->weights[i] *= (float)unit;
}

static void write_dx(const chunk_job *job, int64_t row, float *dx) {
    const linear_problem *head = &job->problem->head;
    const row_state *state = &job->states[row];
    for (int32_t i = 0; i < state->others.count; i++)
        add_row(job->kernels, submatrix(head->weight, state->others.tokens[i], 0), head->inputs,
                state->others.weights[i], dx);
    add_row(job->kernels, submatrix(head->weight, target_of(job, row), 0), head->inputs,
            state->target, dx);
}

static double finish_rows(void *argument, int64_t first, int64_t end) {
    const chunk_job *job = argument;
    const head_loss_problem *p = job->problem;
    double sum = 0;
    for (int64_t row = first; row < end; row++) {
        row_state *state = &job->states[row];
        float *dx = element_at(p->gradient_weight != 0 ? p->dx : NULL, ORTHIC_FLOAT32,
                               (job->row + row) * p->head.inputs);
        if (dx)
            memset(dx, 0, (size_t)p->head.inputs * sizeof *dx);
        if (target_of(job, row) == IGNORED_TARGET)
            continue;
        const double max = fmaxf(state->others.max, state->target),
                     unit = exp(state->others.max - max),
                     total = unit * state->others.mass + exp(state->target - max);
        sum += log(total) + (max - state->target);
        if (!dx)
            continue;
        weigh_tokens(state, p->gradient_weight * unit / total);
        write_dx(job, row, dx);
    }
    return sum;
}

/* A thread owns the tokens [first, end), so each is summed in the order of the rows. */
static void add_to_dweight(void *argument, int64_t first, int64_t end) {
    const chunk_job *job = argument;
    const head_loss_problem *p = job->problem;
    const int64_t width = p->head.inputs;
    if (!p->accumulate && job->row == 0)
        memset(p->dweight + first * width, 0, (size_t)((end - first) * width) * sizeof(float));
    for (int64_t row = 0; row < job->slice.rows; row++) {
        const token_sample *others = &job->states[row].others;
        const matrix x = submatrix(job->slice.x, row, 0);
        const int64_t target = target_of(job, row);
        for (int32_t i = 0; i < others->count && others->tokens[i] < end; i++)
            if (others->tokens[i] >= first)
                add_row(job->kernels, x, width, others->weights[i],
                        p->dweight + others->tokens[i] * width);
        if (target >= first && target < end)
            add_row(job->kernels, x, width, job->states[row].target, p->dweight + target * width);
    }
}

static double run_chunk(orthic_context *context, const head_loss_problem *p, int64_t row,
                        int64_t rows) {
    const linear_problem *head = &p->head;
    const int64_t stride = logit_stride(head->outputs);
    chunk_job job = {.kernels = kernels_of(context),
                     .problem = p,
                     .slice = *head,
                     .row = row,
                     .states = element_at(head->y.data, ORTHIC_FLOAT32, rows * stride)};
    job.slice.rows = rows, job.slice.x = submatrix(head->x, row, 0), job.slice.y.row = stride;
    for (; job.token < head->outputs; job.token += SLICE_TOKENS) {
        job.slice.outputs = min_i64(SLICE_TOKENS, head->outputs - job.token);
        job.slice.weight = submatrix(head->weight, job.token, 0);
        job.slice.packed.forward[0] = packed_columns(head->packed.forward[0], job.token);
        linear_forward(context, &job.slice, overwrite());
        parallel_spans(context, rows, job.slice.outputs, take_slice, &job);
    }
    const double sum = parallel_sum(context, rows, SAMPLE_SHARES * head->inputs, finish_rows, &job);
    if (p->gradient_weight != 0 && p->dweight)
        parallel_spans(context, head->outputs, head->inputs / 16 + 1, add_to_dweight, &job);
    return sum;
}

double sliced_loss(orthic_context *context, const head_loss_problem *problem) {
    double sum = 0;
    for (int64_t row = 0, rows; row < problem->head.rows; row += rows) {
        rows = even_piece(problem->head.rows - row, problem->chunk_rows);
        sum += run_chunk(context, problem, row, rows);
    }
    return sum;
}
