/* What a mixture of experts puts around the feed-forward. The router sends each token to its best
 * experts, and the stream gets the sum of their outputs times their gates. No token is dropped. */
#pragma once

#include "model/layers/layers.h"

/* Routes the tokens, and returns the rows of x sorted by expert. */
matrix mixture_dispatch(const pass *p, int64_t layer, matrix x);

/* Adds the block's experts_out to the stream. */
void mixture_combine(const pass *p, int64_t layer, float *stream);

/* From d_stream to the gradient of experts_out, which it returns, and to that of the router's
 * logits. */
matrix mixture_combine_backward(const pass *p, int64_t layer);

/* The rows of x in the order of the last dispatch. */
matrix mixture_sort(const pass *p, int64_t layer, matrix x);

/* From the gradient of the sorted rows and that of the router's logits to the router's gradients
 * and d_norm_output. d_sorted is NULL if the norm's output needs no gradient. */
void mixture_dispatch_backward(const pass *p, int64_t layer, const stream_norm *norm,
                               const float *d_sorted);
