/* Vectors with a value for each column of a matrix: gains, biases and their gradients. */
#pragma once

#include "kernels/kernels.h"

/* y = x * gain + bias in each row, of dense matrices. The bias may be NULL. */
void columns_scale(orthic_context *context, const float *x, int64_t rows, int64_t cols,
                   const float *gain, const float *bias, float *y);

/* The sums down the columns of x, which has contiguous rows of float32 or bfloat16. Adds them to
 * `sums` if `accumulate`. */
void columns_sum(orthic_context *context, matrix x, int64_t rows, int64_t cols, float *sums,
                 bool accumulate);
