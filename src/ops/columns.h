/* Vectors with a value for each column of a dense matrix: gains, biases and their gradients. */
#pragma once

#include "kernels/kernels.h"

typedef struct {
    int64_t rows, cols;
    const float *values;
} dense_matrix;

/* y = x * gain + bias in each row. The bias may be NULL. */
void columns_scale(orthic_context *context, dense_matrix x, const float *gain, const float *bias,
                   float *y);

/* The sums down the columns of x, or of x * factor if that is not NULL. Adds them to `sums` if
 * `accumulate`. */
void columns_sum(orthic_context *context, dense_matrix x, const float *factor, float *sums,
                 bool accumulate);
