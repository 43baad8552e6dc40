/* Rotary position embedding of the heads of q and k, and the RMSNorm of each head after it. */
#pragma once

#include "kernels/kernels.h"

/* Fills table[positions, head_size]: per position the cosines of all pairs, then the sines. */
void rotary_fill_table(float *table, int64_t positions, int64_t head_size, double base);

/* Row r has position first_position + r % length, and starts with `heads` heads. */
typedef struct {
    int64_t rows, length, first_position, heads, head_size, stride;
    const float *table;
    float *x;     /* changed in place */
    float *scale; /* [rows, heads], saved for the backward pass; NULL skips the norm */
    float epsilon;
} rotary_problem;

void rotary_forward(orthic_context *context, const rotary_problem *problem);

/* Turns the gradient of the output, laid out like x, into that of the input. */
void rotary_backward(orthic_context *context, const rotary_problem *problem, float *dx);
