/* From the caller's parameter to a checked update, and to its jobs. */
#pragma once

#include "optim/algorithm.h"

/* Reads the options and the weight's shape, but no data. */
orthic_status update_describe(const void *parameter, update *u, orthic_error *error);

/* Also checks the tensors, unless there is no gradient; those of the phases if `in_phases`. */
orthic_status update_read(const void *parameter, bool in_phases, update *u, orthic_error *error);

orthic_status options_check(const orthic_optimizer_options *options, const algorithm **method,
                            orthic_error *error);

int64_t update_job_count(const update *u);
/* Sets first, rows, cols and work. */
job update_job(const update *u, int64_t index);

typedef struct {
    int64_t rows, cols;
} matrix_shape;
matrix_shape direction_shape(const update *u, int64_t rows, int64_t cols);

/* The factor on the rate of a matrix of `rows` rows, or of the whole that it is a shard of. */
double shape_factor(const update *u, int64_t rows);
