/* Plain float64 loops that more than one test compares with. Results are guarded arrays. */
#pragma once

#include "support/arrays.h"

/* Dense matrices; the product is [m, n]. */
double *reference_product(const double *a, const double *b, int64_t m, int64_t n, int64_t k);
double *reference_transpose(const double *x, int64_t rows, int64_t cols);

/* Five steps of Polar Express on x[rows, cols]. */
double *reference_polar_express(const double *x, int64_t rows, int64_t cols, double epsilon);

/* `steps` steps with any table, after dividing by safety * norm + epsilon. */
double *reference_newton_schulz(const double *x, int64_t rows, int64_t cols,
                                const double (*table)[3], int steps, double safety, double epsilon);
