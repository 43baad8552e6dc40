/* A linear layer by torchao's float8 recipes, on dense float32 matrices. Each group has scales of
 * its own. */
#pragma once

#include "ops/linear/problem.h"

int64_t linear_float8_scratch_bytes(const linear_problem *layer);
void linear_float8_forward(orthic_context *context, const linear_problem *layer,
                           epilogue y_epilogue);
void linear_float8_backward(orthic_context *context, const linear_problem *layer,
                            const linear_gradients *gradients);
