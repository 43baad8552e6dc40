/* Dense and expert blocks run the same two linear layers; experts make them grouped. The activation
 * is the epilogue of the up projection, and its slope that of the down projection's dx. */
#include "model/layers/feed_forward.h"

#include "model/layers/mixture.h"

static stream_norm norm_of(const pass *p, int64_t layer) {
    return (stream_norm){.layer = layers_of(p, layer)->feed_forward_norm,
                         .saved = own_norm_rows(p, saved_of(p, layer)->feed_forward_norm),
                         .requires_grad = layers_of(p, layer)->requires_grad.feed_forward_norm};
}

static stream_norm post_norm_of(const pass *p, int64_t layer) {
    return (stream_norm){.layer = layers_of(p, layer)->feed_forward_post_norm,
                         .saved = own_norm_rows(p, saved_of(p, layer)->feed_forward_post_norm)};
}

static bool has_experts(const pass *p) { return p->net->config.n_expert > 0; }

static linear_problem projection(const pass *p, int64_t layer, linear_layer weights, matrix x,
                                 matrix y) {
    const model_config *c = &p->net->config;
    linear_problem problem = linear_problem_of(weights, p->rows, x, y, p->precision);
    if (has_experts(p))
        problem.rows *= c->n_active_expert, problem.lengths = saved_of(p, layer)->routes.lengths;
    return problem;
}

static matrix saved_hidden(const pass *p, int64_t layer) {
    return own_rows(p, saved_of(p, layer)->hidden);
}

/* The down projection's input. */
static matrix activated(const pass *p, int64_t layer) {
    const model_config *c = &p->net->config;
    return saves_activated(c)
               ? saved_hidden(p, layer)
               : typed_rows(p->net->work.activated, activation_dtype(c), model_hidden_dim(c));
}

static epilogue activation_epilogue(const pass *p, int64_t layer, bool is_gradient) {
    const model_config *c = &p->net->config;
    const matrix hidden = saved_hidden(p, layer);
    if (saves_activated(c))
        return (epilogue){.alpha = 1,
                          .finish = is_gradient ? FINISH_RELU2_GRADIENT : FINISH_RELU2,
                          .saved = hidden.data};
    return (epilogue){
        .alpha = 1,
        .finish = is_gradient ? FINISH_ACTIVATION_GRADIENT : FINISH_ACTIVATION,
        .activation = c->family->activation,
        .z = hidden.data,
        .factor = c->family->is_gated ? matrix_element(&hidden, 0, model_hidden_dim(c)) : NULL,
        .z_stride = hidden.row};
}

void feed_forward_forward(const pass *p, int64_t layer, float *stream) {
    const int64_t d = p->net->config.model_dim;
    const block_layers *block = layers_of(p, layer);
    const stream_norm norm = norm_of(p, layer), post_norm = post_norm_of(p, layer);
    matrix x = stream_norm_forward(p, &norm, stream);
    if (has_experts(p))
        x = mixture_dispatch(p, layer, x);
    const linear_problem up = projection(p, layer, block->up, x, activated(p, layer)),
                         down = projection(
                             p, layer, block->down, up.y,
                             by_rows(has_experts(p) ? saved_of(p, layer)->experts_out : stream, d));
    linear_layer_forward(p, block->up, &up, activation_epilogue(p, layer, false));
    if (has_experts(p)) {
        linear_layer_forward(p, block->down, &down, overwrite());
        mixture_combine(p, layer, stream);
    } else if (p->recomputes && !post_norm.layer.gain) {
        linear_layer_save(p, block->down, &down);
    } else {
        sublayer_output_forward(p, block->down, down, &post_norm, stream);
    }
}

/* Returns the gradient of the up projection's output. */
static matrix down_backward(const pass *p, int64_t layer) {
    const model_config *c = &p->net->config;
    const block_layers *block = layers_of(p, layer);
    const stream_norm post_norm = post_norm_of(p, layer);
    const matrix x = activated(p, layer), dy = has_experts(p)
                                                   ? mixture_combine_backward(p, layer)
                                                   : sublayer_output_backward(p, &post_norm);
    const linear_problem down = projection(p, layer, block->down, x, dy);
    linear_gradients gradients = {
        .dy = dy, .dx = x, .dx_epilogue = activation_epilogue(p, layer, true)};
    if (saves_activated(c))
        gradients.dx.data = block->requires_grad.hidden ? p->net->work.d_hidden : NULL;
    linear_layer_backward(p, block->down, &down, gradients);
    return saves_activated(c) ? gradients.dx : saved_hidden(p, layer);
}

static void up_backward(const pass *p, int64_t layer, const stream_norm *norm, matrix dy) {
    const block_layers *block = layers_of(p, layer);
    linear_gradients gradients = gradients_after_norm(p, norm, dy);
    matrix x = saved_output(norm);
    if (has_experts(p))
        x = mixture_sort(p, layer, x);
    if (has_experts(p) && gradients.dx.data) /* experts_out has served, and has the shape */
        gradients.dx.data = saved_of(p, layer)->experts_out;
    const linear_problem up = projection(p, layer, block->up, x, dy);
    linear_layer_backward(p, block->up, &up, gradients);
    if (has_experts(p))
        mixture_dispatch_backward(p, layer, norm, gradients.dx.data);
}

void feed_forward_backward(const pass *p, int64_t layer) {
    const block_layers *block = layers_of(p, layer);
    const stream_norm norm = norm_of(p, layer);
    const matrix d_hidden = down_backward(p, layer);
    if (!block->requires_grad.hidden)
        return;
    up_backward(p, layer, &norm, d_hidden);
    stream_norm_backward(p, &norm, block->requires_grad.middle ? ADD_TO_STREAM : SKIP_STREAM);
}
