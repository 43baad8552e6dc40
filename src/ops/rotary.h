/* Rotary position embedding of the heads of q and k, and the RMSNorm of each head after it. */
#pragma once

#include "kernels/kernels.h"

/* Pair j of a head of size h turns by theta^(-2 j / h) a position. With a `factor`, as in Llama 3,
 * a pair that turns fewer than low_turns times in original_length positions is slowed by it, one
 * that turns more than high_turns times is not, and those between are blended. */
typedef struct {
    double theta, factor, low_turns, high_turns;
    int64_t original_length;
} rotary_speeds;

/* In radians a position, of the pair whose 2 j / h is `place`. */
double rotary_speed(const rotary_speeds *speeds, double place);

/* Fills table[positions, head_size]: per position the cosines of all pairs, then the sines. */
void rotary_fill_table(float *table, int64_t positions, int64_t head_size, rotary_speeds speeds,
                       bool clockwise);

/* Each row starts with `heads` heads. */
typedef struct {
    int64_t rows, heads, head_size, stride;
    const int32_t *positions; /* [rows]: rows of the table */
    const float *table;
    orthic_dtype dtype; /* of x: float32 or bfloat16 */
    void *x;            /* changed in place */
    float *scale;       /* [rows, heads], saved for the backward pass; NULL skips the norm */
    float epsilon;
} rotary_problem;

/* What both passes need of each worker's scratch. */
int64_t rotary_worker_bytes(int64_t heads, int64_t head_size);

void rotary_forward(orthic_context *context, const rotary_problem *problem);

/* Turns the gradient of the output, laid out like x, into that of the input. */
void rotary_backward(orthic_context *context, const rotary_problem *problem, float *dx);
