/* The second half of a block: stream += feed_forward(norm(stream)), dense or with experts. */
#pragma once

#include "model/layers/layers.h"

void feed_forward_forward(const pass *p, int64_t layer, float *stream);

/* Takes d_stream from after it to before it, or as far as anything requires a gradient. */
void feed_forward_backward(const pass *p, int64_t layer);
