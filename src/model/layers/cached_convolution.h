/* The short convolution in decoding, where a row's earlier inputs are in the cache's pages. */
#pragma once

#include "model/layers/layers.h"

/* From float32 x to y, for the pass's rows. Also stores x in the pages. */
void convolve_with_cache(const pass *p, const model_parameter *weights, const float *x, float *y);
