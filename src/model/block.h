/* The layers of a transformer, as one pass sees them. */
#pragma once

#include "model/activations.h"
#include "ops/linear.h"

/* One pass over `sequences` runs of `length` new tokens, after `known` tokens in the cache. */
typedef struct {
    transformer *net;
    const float *weights;
    float *grads; /* NULL if no backward pass follows */
    bool accumulate;
    float balance_weight;
    const token_batch *batch; /* with grads */
    bool no_grad;             /* all layers use the buffers of the first, which stay in cache */
    bool recomputes;          /* a forward pass that only fills the saved buffers again */
    int64_t sequences, length, known, rows;
} pass;

/* Says that the gradients after block `layer` are complete. */
static inline void run_gradient_hook(const pass *p, int64_t layer) {
    if (p->batch->gradient_ready_hook)
        p->batch->gradient_ready_hook(p->batch->user,
                                      model_offset(&p->net->config, layer + 1, BLOCK_Q));
}

/* A norm of the residual stream. */
typedef struct {
    saved_norm saved;
    const float *gain, *bias; /* NULL where the model has none */
} stream_norm;

stream_norm stream_norm_of(const pass *p, int64_t layer, tensor_kind gain, saved_norm saved);
void stream_norm_forward(const pass *p, const stream_norm *norm, const float *stream);

static inline const float *stream_norm_result(const pass *p, const stream_norm *norm) {
    return norm->gain ? p->net->derived : norm->saved.normalized.values;
}

/* From d_branch, the gradient of the result, to the stream's gradient, or added to that. */
void stream_norm_backward(const pass *p, const stream_norm *norm, bool accumulate);

/* stream += attention(norm(stream)), then stream += feed_forward(norm(stream)). */
void block_forward(const pass *p, int64_t layer, float *stream);

/* Takes the stream's gradient, in net->x, from after the block to before it. */
void block_backward(const pass *p, int64_t layer);
