/* The output head and its cross-entropy, a slice of the vocabulary at a time. Its memory does not
 * grow with the vocabulary, and the logits stay in cache. They are gone when the loss is known, so
 * the gradients come from a sample of the tokens (token_sample.h), without a matmul. */
#pragma once

#include "ops/head/head_loss.h"

enum { SLICE_TOKENS = 8192, SLICED_MOST_ROWS = 512 };

/* The room that head.y needs for a chunk of so many rows. It is aligned for a double. */
int64_t sliced_loss_floats(int64_t chunk_rows, int64_t vocabulary);

/* As head_loss, but not in float8. */
double sliced_loss(orthic_context *context, const head_loss_problem *problem);
