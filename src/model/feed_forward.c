#include "model/feed_forward.h"

#include "model/mixture.h"
#include "ops/activation.h"

static stream_norm norm_of(const pass *p, int64_t layer) {
    return (stream_norm){.layer = layers_of(p, layer)->feed_forward_norm,
                         .saved = saved_of(p, layer)->feed_forward_norm};
}

static activation_problem activation_of(const pass *p, int64_t layer) {
    const model_config *c = &p->net->config;
    return (activation_problem){.kind = c->family->activation,
                                .is_gated = c->family->is_gated,
                                .rows = p->rows,
                                .width = model_hidden_dim(c),
                                .x = saved_of(p, layer)->hidden.values};
}

/* The down projection's input. Unless the up projection's epilogue made it, this computes it. */
static const float *activate(const pass *p, const activation_problem *activation) {
    if (has_fused_activation(&p->net->config))
        return activation->x;
    activation_forward(p->net->context, activation, p->net->work.activated);
    return p->net->work.activated;
}

static void dense_forward(const pass *p, int64_t layer, const stream_norm *norm, float *stream) {
    const model_config *c = &p->net->config;
    const block_layers *block = layers_of(p, layer);
    const activation_problem activation = activation_of(p, layer);
    linear_layer_forward(
        p, block->up, stream_norm_output(p, norm), activation.x,
        (epilogue){.alpha = 1, .finish = has_fused_activation(c) ? FINISH_RELU2 : FINISH_NONE});
    if (!p->recomputes)
        linear_layer_forward(p, block->down, activate(p, &activation), stream,
                             add_to(stream, c->model_dim));
}

static void dense_backward(const pass *p, int64_t layer, const stream_norm *norm) {
    transformer *net = p->net;
    const block_layers *block = layers_of(p, layer);
    const activation_problem activation = activation_of(p, layer);
    const bool is_fused = has_fused_activation(&net->config);
    const epilogue through_relu2 = {
        .alpha = 1, .finish = FINISH_RELU2_GRADIENT, .saved = activation.x};
    linear_layer_backward(
        p, block->down, grad_of(block->down.weight) ? activate(p, &activation) : NULL,
        net->d_stream, net->work.d_hidden, is_fused ? through_relu2 : overwrite());
    if (!block->requires_grad.hidden)
        return;
    if (!is_fused)
        activation_backward(net->context, &activation, net->work.d_hidden);
    stream_norm_restore(p, norm);
    linear_layer_backward(p, block->up, stream_norm_output(p, norm),
                          is_fused ? net->work.d_hidden : activation.x, net->work.d_norm_output,
                          overwrite());
}

static mixture mixture_of(const pass *p, int64_t layer, const stream_norm *norm) {
    const block_layers *block = layers_of(p, layer);
    const saved_block *saved = saved_of(p, layer);
    mixture m = {.routes = saved->routes,
                 .hidden_dim = model_hidden_dim(&p->net->config),
                 .weights = {.router = values_of(block->router.weight),
                             .up = values_of(block->up.weight),
                             .down = values_of(block->down.weight)},
                 .x = stream_norm_output(p, norm),
                 .hidden = saved->hidden.values,
                 .out = saved->experts_out,
                 .spare = p->net->work.sorted,
                 .precision = p->net->config.precision};
    m.routes.tokens = p->rows, m.routes.sequences = p->batch->sequences;
    m.routes.cu_seqlens = p->batch->cu_seqlens;
    return m;
}

static void experts_forward(const pass *p, int64_t layer, const stream_norm *norm, float *stream) {
    transformer *net = p->net;
    const mixture m = mixture_of(p, layer, norm);
    const double balance = mixture_forward(net->context, &m, stream);
    if (p->no_grad || p->recomputes)
        return;
    net->report.balance += balance;
    for (int64_t e = 0; e < m.routes.experts; e++)
        net->report.counts[layer * m.routes.experts + e] += (double)m.routes.lengths[e];
}

static void experts_backward(const pass *p, int64_t layer, const stream_norm *norm) {
    transformer *net = p->net;
    const block_layers *block = layers_of(p, layer);
    const mixture m = mixture_of(p, layer, norm);
    stream_norm_restore(p, norm);
    mixture_backward(net->context, &m,
                     &(mixture_gradients){.dstream = net->d_stream,
                                          .balance_weight = p->backward.balance_weight,
                                          .dweights = {.router = grad_of(block->router.weight),
                                                       .up = grad_of(block->up.weight),
                                                       .down = grad_of(block->down.weight)},
                                          .accumulate = p->backward.accumulate,
                                          .dx = net->work.d_norm_output,
                                          .dhidden = net->work.d_hidden,
                                          .dlogits = net->work.d_router_logits});
}

void feed_forward_forward(const pass *p, int64_t layer, float *stream) {
    const stream_norm norm = norm_of(p, layer);
    stream_norm_forward(p, &norm, stream);
    if (p->net->config.n_expert > 0)
        experts_forward(p, layer, &norm, stream);
    else
        dense_forward(p, layer, &norm, stream);
    save_activation(p, saved_of(p, layer)->hidden, false);
}

void feed_forward_backward(const pass *p, int64_t layer) {
    const stream_norm norm = norm_of(p, layer);
    restore_activation(p, saved_of(p, layer)->hidden);
    if (p->net->config.n_expert > 0)
        experts_backward(p, layer, &norm);
    else
        dense_backward(p, layer, &norm);
    stream_norm_parameters_backward(p, &norm);
    if (layers_of(p, layer)->requires_grad.middle)
        stream_norm_input_backward(p, &norm, true);
}
