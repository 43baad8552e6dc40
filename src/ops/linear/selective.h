/* A linear layer whose first outputs are needed in some rows only, as the last block's queries are.
 * It then runs as two layers: one for those outputs and rows, and one for the other outputs. */
#pragma once

#include "ops/linear/linear.h"

/* Float8 scales whole operands, so a split would change its recipe. */
static inline bool selective_splits(precision_kind precision) { return !is_float8(precision); }

/* It reads only the layer's rows, inputs and selected.outputs. `rank` is the forward term's. */
int64_t selective_scratch_floats(const linear_problem *layer, int64_t rank);

/* Part 0 has the selected outputs, and part 1 the others. Both have all rows. */
linear_problem selective_part(const linear_problem *layer, int part);

/* As linear_forward and linear_backward, which they call if nothing is selected. With a selection,
 * the layer is dense and not gated, dx is float32, and an epilogue has nothing but a term. Outputs
 * that are not needed may become zeros, and their dy must be zero. */
void selective_forward(orthic_context *context, const linear_problem *layer, epilogue y_epilogue);
void selective_backward(orthic_context *context, const linear_problem *layer,
                        const linear_gradients *gradients);
