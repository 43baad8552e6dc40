/* Row-wise Adagrad on an embedding table with a sparse gradient:
 *     sum += mean(g^2);  w -= lr g / sqrt(sum + epsilon^2)
 * for each row. A row without a gradient would not change, so skipping it is exact. */
#pragma once

#include "kernels/kernels.h"

typedef struct {
    int64_t rows, cols;
    float *weights;
    const float *grads;
    const uint8_t *touched; /* [rows]: those of `grads` that count */
    float *sums;            /* [rows] */
} sparse_table;

/* Of the gradient. Not finite only if an element is not. */
double sparse_sum_squares(orthic_context *context, const sparse_table *table);

typedef struct {
    float lr, epsilon, gradient_scale;
} adagrad_options;

void sparse_adagrad_step(orthic_context *context, const sparse_table *table,
                         adagrad_options options);
