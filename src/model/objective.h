/* Objectives: from a transformer's output to a loss, and to the gradients that start its backward
 * pass. Each writes d_hidden, and the head's gradient unless the head is frozen. */
#pragma once

#include "model/transformer.h"

/* The cross-entropy, summed over the rows whose target is not -1. */
double cross_entropy_loss(const transformer_output *output, const int32_t *targets);

/* Returns the same, and writes the gradients of that times `weight` > 0. With `accumulate` it adds
 * to the head's. */
double cross_entropy_gradients(const transformer_output *output, const int32_t *targets,
                               float weight, bool accumulate);
