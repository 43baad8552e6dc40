/* Parameters for optimizer tests, in guarded float32 arrays. */
#pragma once

#include "base/tensor.h"
#include "orthic/optim.h"
#include "support/arrays.h"

#define FOR_EACH_ALGORITHM(id) for (orthic_algorithm id = 0; id <= ORTHIC_LION; id++)

/* Gives `p`, whose options and weight are set, fresh state and room for the phases. */
void add_state(orthic_parameter *p);

/* With a random weight and gradient. */
orthic_parameter random_parameter(const orthic_optimizer_options *options, int64_t rows,
                                  int64_t cols);

/* With its own copy of the weight and the state, and the same gradient. */
orthic_parameter copied_parameter(const orthic_parameter *p);

/* The tensor's elements in row-major order. */
float *values_of(const orthic_tensor *tensor);

static inline orthic_status step(orthic_parameter *parameters, int64_t count) {
    return orthic_optimizer_step(context, parameters, count, 0, NULL, &error);
}

/* The Frobenius norm of a - b, where b may be NULL. */
double distance(const float *a, const float *b, int64_t count);
