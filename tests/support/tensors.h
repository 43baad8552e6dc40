/* Guarded tensors of any dtype, and their elements as doubles in row-major order. */
#pragma once

#include "support/arrays.h"

/* Of standard normal values. A matrix's rows are `padding` elements apart. */
orthic_tensor random_vector(orthic_dtype dtype, int64_t count);
orthic_tensor random_matrix(orthic_dtype dtype, int64_t rows, int64_t cols, int64_t padding);
orthic_tensor random_like(const orthic_tensor *layout);

double *doubles_of(const orthic_tensor *tensor);
void set_doubles(const orthic_tensor *tensor, const double *values);

/* Within what suits the dtype, as a share of the largest expected value. */
#define assert_tensor_close(tensor, expected) \
    check_tensor(tensor, expected, false, __FILE__, __LINE__)
/* NaN equals NaN here. */
#define assert_same_values(a, b) check_tensor(a, doubles_of(b), true, __FILE__, __LINE__)
void check_tensor(const orthic_tensor *tensor, const double *expected, bool exactly,
                  const char *file, int line);
