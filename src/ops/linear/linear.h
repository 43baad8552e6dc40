/* The three products of a linear layer, dense or grouped. */
#pragma once

#include "ops/linear/problem.h"

/* What the forward pass needs of the context's scratch, or both do, with up to layer->rows rows in
 * each group. A grouped layer also needs segments_reserve. */
int64_t linear_scratch_bytes(const linear_problem *layer, bool for_backward);

void linear_forward(orthic_context *context, const linear_problem *layer, epilogue y_epilogue);
void linear_backward(orthic_context *context, const linear_problem *layer,
                     const linear_gradients *gradients);

/* Packs the weight into `memory`, for both passes. If the arena has no base, it only counts. The
 * copies are valid until the weight changes, and change no bit of a result. Float8 has none. Of x
 * and y, only the dtypes and strides are read. */
packed_weight linear_pack(orthic_context *context, const linear_problem *layer, arena *memory);
/* The same for the forward pass alone, and not for float8. `most_depth` is a matmul_problem's. */
packed_weight linear_pack_forward(orthic_context *context, const linear_problem *layer,
                                  int64_t most_depth, arena *memory);
