/* One pass over a batch, and the layers that both halves of a block use: norms and linear layers.
 */
#pragma once

#include "model/activations.h"
#include "ops/linear/linear.h"

typedef struct {
    transformer *net;
    const token_batch *batch;
    /* It leaves out the batch's rows before `first`: a prefix that another pass computes. The
     * stream starts with the pass's rows, but saved buffers have all of the batch's. */
    int64_t first, rows;
    precision_kind precision; /* of the blocks' linear layers */
    const kv_cache *cache;    /* NULL, or already extended by the batch */
    bool no_grad;             /* all blocks use the buffers of the first, which stay in cache */
    bool recomputes;          /* a forward pass that only fills the saved buffers again */
    backward_options backward;
} pass;

static inline const block_layers *layers_of(const pass *p, int64_t layer) {
    return &p->net->parameters->blocks[layer];
}

static inline const saved_block *saved_of(const pass *p, int64_t layer) {
    return &p->net->blocks[p->no_grad ? 0 : layer];
}

/* The pass's rows of a buffer that has all of the batch's. */
static inline matrix own_rows(const pass *p, matrix all) { return submatrix(all, p->first, 0); }

static inline float *own_floats(const pass *p, float *all, int64_t width) {
    return element_at(all, ORTHIC_FLOAT32, p->first * width);
}

static inline saved_norm own_norm_rows(const pass *p, saved_norm all) {
    return (saved_norm){.normalized = own_rows(p, all.normalized),
                        .scale = own_floats(p, all.scale, 1),
                        .convolved = own_rows(p, all.convolved)};
}

/* After the last block's attention, only the output rows go on. They are moved to the front of the
 * stream, and of the saved buffers. */
static inline bool selects_rows(const pass *p, int64_t layer) {
    return p->batch->output_rows && layer + 1 == p->net->config.n_layer;
}

static inline pass after_attention(const pass *p, int64_t layer) {
    pass rest = *p;
    if (selects_rows(p, layer))
        rest.first = 0, rest.rows = p->batch->output_count;
    return rest;
}

/* Says that the gradients from `offset` on are complete. */
static inline void run_gradient_hook(const pass *p, int64_t offset) {
    if (p->backward.gradient_ready_hook)
        p->backward.gradient_ready_hook(p->backward.user, offset);
}

/* For a stack of experts the caller adds the lengths. */
linear_problem linear_problem_of(linear_layer layer, int64_t rows, matrix x, matrix y,
                                 precision_kind precision);

/* For a block's layer, with its adapter if it has one. */
void linear_layer_forward(const pass *p, linear_layer layer, const linear_problem *problem,
                          epilogue y_epilogue);

/* In place of that, if nothing reads y: writes only what the backward pass needs. */
void linear_layer_save(const pass *p, linear_layer layer, const linear_problem *problem);

/* Also writes the gradients of the layer's parameters, unless they are frozen. */
void linear_layer_backward(const pass *p, linear_layer layer, const linear_problem *problem,
                           linear_gradients gradients);

/* Fills `count` elements with copies of a norm's gain, plus 1 if the family stores offsets. */
void write_gains(const pass *p, const model_parameter *gain, int64_t count, float *to);

/* A norm of the residual stream, or of what a sublayer adds to it. */
typedef struct {
    norm_layer layer;
    saved_norm saved;
    bool requires_grad; /* of its output */
} stream_norm;

/* Returns its output, after any convolution, which lasts until the next norm. */
matrix stream_norm_forward(const pass *p, const stream_norm *norm, const float *stream);

/* That output as it is saved: without the gain and the bias. */
static inline matrix saved_output(const stream_norm *norm) {
    return norm->layer.conv ? norm->saved.convolved : norm->saved.normalized;
}

/* For a linear layer that read that output, and now has the saved one as its x. Its dx is the input
 * of the next function, or has no data if nothing before it needs a gradient. */
linear_gradients gradients_after_norm(const pass *p, const stream_norm *norm, matrix dy);

/* From d_norm_output, or d_convolved, to d_stream, and to the gradients of the norm's parameters
 * unless they are frozen. */
typedef enum { SKIP_STREAM, OVERWRITE_STREAM, ADD_TO_STREAM } stream_gradient;
void stream_norm_backward(const pass *p, const stream_norm *norm, stream_gradient target);

/* Runs the last linear layer of a sublayer, and adds the result to the stream: through the
 * post-norm, if that has a gain. The problem's y is ignored. */
void sublayer_output_forward(const pass *p, linear_layer last, linear_problem problem,
                             const stream_norm *post_norm, float *stream);

/* From d_stream to the gradient of that layer's result, which it returns, and of the gain. */
matrix sublayer_output_backward(const pass *p, const stream_norm *post_norm);
