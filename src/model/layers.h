/* One pass over a batch, and the layers that both halves of a block use: norms and linear layers.
 */
#pragma once

#include "model/activations.h"
#include "ops/linear.h"

typedef struct {
    transformer *net;
    const token_batch *batch;
    int64_t rows;
    const kv_cache *cache; /* NULL, or already extended by the batch */
    bool no_grad;          /* all blocks use the buffers of the first, which stay in cache */
    bool recomputes;       /* a forward pass that only fills the saved buffers again */
    backward_options backward;
} pass;

static inline const block_layers *layers_of(const pass *p, int64_t layer) {
    return &p->net->parameters->blocks[layer];
}

static inline const saved_block *saved_of(const pass *p, int64_t layer) {
    return &p->net->blocks[p->no_grad ? 0 : layer];
}

/* Says that the gradients from `offset` on are complete. */
static inline void run_gradient_hook(const pass *p, int64_t offset) {
    if (p->backward.gradient_ready_hook)
        p->backward.gradient_ready_hook(p->backward.user, offset);
}

/* To the copy in bf16 and back, where there is one. If `rounds`, the forward pass goes on with the
 * values that the backward pass will see. */
void save_activation(const pass *p, saved_rows rows, bool rounds);
void restore_activation(const pass *p, saved_rows rows);

linear_problem linear_problem_of(linear_layer layer, int64_t rows, const float *x,
                                 precision_kind precision);

void linear_layer_forward(const pass *p, linear_layer layer, const float *x, float *y,
                          epilogue y_epilogue);

/* Writes dx, and the gradients of the weight and the bias unless they are frozen. */
void linear_layer_backward(const pass *p, linear_layer layer, const float *x, const float *dy,
                           float *dx, epilogue dx_epilogue);

/* A norm of the residual stream. */
typedef struct {
    norm_layer layer;
    saved_norm saved;
} stream_norm;

static inline const float *stream_norm_output(const pass *p, const stream_norm *norm) {
    return norm->layer.gain ? p->net->work.norm_output : norm->saved.normalized.values;
}

void stream_norm_forward(const pass *p, const stream_norm *norm, const float *stream);

/* Makes the output again from what was saved. */
void stream_norm_restore(const pass *p, const stream_norm *norm);

/* From d_norm_output to the gradients of the gain and the bias, unless they are frozen. */
void stream_norm_parameters_backward(const pass *p, const stream_norm *norm);

/* From d_norm_output to d_stream: added to it if `accumulate`, and otherwise overwriting it. */
void stream_norm_input_backward(const pass *p, const stream_norm *norm, bool accumulate);
