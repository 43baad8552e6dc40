/* Activations over all threads. */
#pragma once

#include "kernels/kernels.h"

typedef struct {
    activation_kind kind;
    bool is_gated; /* y = f(first half of a row) * its second half */
    int64_t rows, width;
    float *x; /* [rows, width], or twice as wide if gated */
} activation_problem;

void activation_forward(orthic_context *context, const activation_problem *problem, float *y);

/* Overwrites x with its gradient. */
void activation_backward(orthic_context *context, const activation_problem *problem,
                         const float *dy);
