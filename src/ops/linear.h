/* The three products of a linear layer y = x W' + bias, on dense matrices. */
#pragma once

#include "matmul/matmul.h"
#include "matmul/precision.h"

typedef struct {
    int64_t rows, inputs, outputs;
    const float *x;      /* [rows, inputs] */
    const float *weight; /* [outputs, inputs] */
    const float *bias;   /* NULL or [outputs]; its gradient is columns_sum of dy */
    precision_kind precision;
} linear_problem;

/* What float8 needs of the context's scratch. */
int64_t linear_scratch_bytes(const linear_problem *problem);

void linear_forward(orthic_context *context, linear_problem problem, float *y, epilogue y_epilogue);

/* Adds to dweight if `accumulate`, and otherwise overwrites it; NULL skips it. dx lies apart from
 * x. */
void linear_backward(orthic_context *context, linear_problem problem, const float *dy,
                     float *dweight, bool accumulate, float *dx, epilogue dx_epilogue);
