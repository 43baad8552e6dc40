/* A model's first weights. */
#pragma once

#include "model/parameters.h"

/* Gains start at 1, and biases at 0. */
typedef enum {
    INIT_DION,        /* an untied embedding N(0, 1), the rest N(0, min(1, out / in) / in) */
    INIT_ZERO_OUTPUT, /* the same, with zeros in an untied head and what writes to the stream */
    INIT_GPT2,        /* deviation 0.02, over the root of 2 n_layer in what writes to the stream */
} init_scheme;

void model_initialize(orthic_context *context, const parameter_table *table, init_scheme scheme,
                      uint64_t seed);

/* Leaves the other weights as they are. */
void adapters_initialize(orthic_context *context, const parameter_table *table, uint64_t seed);
