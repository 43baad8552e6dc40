/* A linear layer with a low-rank adapter (LoRA). Each adapted range of the outputs has its own A
 * and B, and gains scale * (x A') B' before the epilogue's finish. The adapter computes in float32.
 */
#pragma once

#include "ops/linear/selective.h"

enum { MAX_ADAPTED_RANGES = 3 }; /* q, k and v */

typedef struct {
    int64_t first, size;
} output_range;

typedef struct {
    const output_range *ranges; /* [count], at least one, in rising order */
    int64_t count, rank;
    float scale;
    const float *a; /* [groups, count * rank, inputs] */
    const float *b; /* [groups, the ranges' outputs, rank] */
    matrix hidden;  /* float32 [rows, count * rank]: scale * x A', saved for the backward pass */
    float *scratch; /* [adapter_scratch_floats] */
} linear_adapter;

/* Each is like its weights, or NULL if those are frozen. They accumulate as dweight does. */
typedef struct {
    float *da, *db;
} adapter_gradients;

/* It reads only the layer's rows, outputs and groups. */
int64_t adapter_scratch_floats(const linear_problem *layer, int64_t rank);
/* What the backward pass needs of the context's scratch, if that is more than the layer's. */
int64_t adapter_shared_bytes(const linear_problem *layer, int64_t rank);

/* As selective_forward and selective_backward, for epilogues whose alpha is 1. */
void adapted_forward(orthic_context *context, const linear_problem *layer,
                     const linear_adapter *adapter, epilogue y_epilogue);
void adapted_backward(orthic_context *context, const linear_problem *layer,
                      const linear_adapter *adapter, const linear_gradients *gradients,
                      adapter_gradients own);

/* The part of the forward pass that writes `hidden`. */
void adapter_write_hidden(orthic_context *context, const linear_problem *layer,
                          const linear_adapter *adapter);
