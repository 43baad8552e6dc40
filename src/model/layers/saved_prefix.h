/* The keys and values of a prefix that micro-batches hand on, and their gradient. */
#pragma once

#include "model/layers/layers.h"

/* Before attention: saves them for later micro-batches, or restores them. */
void saved_prefix_forward(const pass *p, int64_t layer);

/* After attention's backward pass: adds the earlier micro-batches' terms to the prefix's rows of
 * d_qkv, and saves the sum if more will follow. */
void saved_prefix_backward(const pass *p, int64_t layer);
