/* The first half of a block: stream += attention(norm(stream)). */
#pragma once

#include "model/layers/layers.h"

void self_attention_forward(const pass *p, int64_t layer, float *stream);

/* Takes d_stream from after it to before it, or as far as anything requires a gradient. */
void self_attention_backward(const pass *p, int64_t layer);
