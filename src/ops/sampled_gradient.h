/* The input gradient of a frozen head, from a few hundred of its rows in place of all.
 *
 * The softmax's mass outside the target is cut into equal shares. A token with a share or more
 * counts exactly. The others are sampled systematically: one is taken, with the weight of a share,
 * each time their running sum passes another share. That has no bias. */
#pragma once

#include "ops/linear/problem.h"

/* dx = dlogits W for one row of the cross-entropy's gradient. It reads no packed copy. */
void sampled_input_gradient(const kernel_table *kernels, const linear_problem *head,
                            const float *dlogits, int32_t target, float *dx);
