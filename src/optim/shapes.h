/* What follows from the shape of an update's matrices. */
#pragma once

#include "optim/algorithm.h"

typedef struct {
    int64_t rows, cols;
} matrix_shape;

/* Of the matrix that one of `rows` rows is a shard of, or its own. */
matrix_shape whole_shape(const update *u, int64_t rows);
matrix_shape direction_shape(const update *u, int64_t rows, int64_t cols);

/* The factor on the rate of a matrix of `rows` rows, or of the whole that it is a shard of. */
double shape_factor(const update *u, int64_t rows);
