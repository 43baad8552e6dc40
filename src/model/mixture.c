#include "model/mixture.h"

#include "matmul/segments.h"
#include "ops/linear.h"

static linear_problem router_of(const mixture *m) {
    const routing *r = &m->routes;
    return (linear_problem){r->tokens, r->width, r->experts, m->x, m->weights.router};
}

/* y = x W' for each expert's rows, with `stack` as W [outputs, inputs]. */
static segment_problem experts_layer(const mixture *m, float *x, int64_t inputs, float *stack,
                                     float *y, int64_t outputs) {
    return (segment_problem){.lengths = m->routes.lengths,
                             .count = m->routes.experts,
                             .k = inputs,
                             .n = outputs,
                             .left = {x, inputs, 1},
                             .right = {y, outputs, 1},
                             .stack = {stack, 1, inputs, inputs * outputs},
                             .epilogue = overwrite(),
                             .arithmetic = arithmetic_of(m->precision)};
}

/* In float8 each expert is a layer with scales of its own. `row` is its first. */
static linear_problem expert_of(const mixture *m, const segment_problem *layer, int64_t expert,
                                int64_t row) {
    return (linear_problem){layer->lengths[expert],
                            layer->k,
                            layer->n,
                            (float *)layer->left.data + row * layer->k,
                            (float *)layer->stack.data + expert * layer->stack.step,
                            NULL,
                            m->precision};
}

static void layer_forward(orthic_context *context, const mixture *m, const segment_problem *layer) {
    if (!is_float8(m->precision)) {
        segments_multiply(context, layer);
        return;
    }
    for (int64_t e = 0, row = 0; e < layer->count; row += layer->lengths[e++])
        linear_forward(context, expert_of(m, layer, e, row),
                       (float *)layer->right.data + row * layer->n,
                       (epilogue){.alpha = 1, .finish = layer->epilogue.finish});
}

double mixture_forward(orthic_context *context, const mixture *m, float *stream) {
    const routing *r = &m->routes;
    linear_forward(context, router_of(m), r->probabilities, overwrite());
    const double balance = routing_choose(context, r);
    routing_gather(context, r, m->x, m->spare);
    segment_problem up =
        experts_layer(m, m->spare, r->width, m->weights.up, m->hidden, m->hidden_dim);
    up.epilogue.finish = FINISH_RELU2;
    layer_forward(context, m, &up);
    const segment_problem down =
        experts_layer(m, m->hidden, m->hidden_dim, m->weights.down, m->out, r->width);
    layer_forward(context, m, &down);
    routing_combine(context, r, m->out, true, stream);
    return balance;
}

/* `layer` has dy in place of y. If its input came from relu^2, dx is taken back through that. */
static void layer_backward(orthic_context *context, const mixture *m, segment_problem layer,
                           float *dweights, bool accumulate, float *dx, bool through_relu2) {
    const finish_kind finish = through_relu2 ? FINISH_RELU2_GRADIENT : FINISH_NONE;
    if (is_float8(m->precision)) {
        for (int64_t e = 0, row = 0; e < layer.count; row += layer.lengths[e++]) {
            const linear_problem expert = expert_of(m, &layer, e, row);
            linear_backward(context, expert, (float *)layer.right.data + row * layer.n,
                            dweights ? dweights + e * layer.stack.step : NULL, accumulate,
                            dx + row * layer.k,
                            (epilogue){.alpha = 1, .finish = finish, .saved = expert.x});
        }
        return;
    }
    segment_problem of_weights = layer, of_input = layer;
    of_weights.stack.data = dweights, of_weights.writes_stack = true,
    of_weights.epilogue = accumulate ? add_to(dweights, 0) : overwrite();
    if (dweights)
        segments_multiply(context, &of_weights);
    of_input.k = layer.n, of_input.n = layer.k;
    of_input.left = layer.right, of_input.right = (matrix){dx, layer.k, 1};
    of_input.stack = transposed(layer.stack);
    of_input.epilogue.finish = finish, of_input.epilogue.saved = layer.left.data;
    segments_multiply(context, &of_input);
}

void mixture_backward(orthic_context *context, const mixture *m, const mixture_gradients *g) {
    const routing *r = &m->routes;
    routing_backward(
        context, r,
        &(routing_gradients){m->out, g->dstream, g->balance_weight, m->spare, g->dlogits});
    layer_backward(context, m,
                   experts_layer(m, m->hidden, m->hidden_dim, m->weights.down, m->spare, r->width),
                   g->dweights.down, g->accumulate, g->dhidden, true);
    routing_gather(context, r, m->x, m->spare);
    layer_backward(context, m,
                   experts_layer(m, m->spare, r->width, m->weights.up, g->dhidden, m->hidden_dim),
                   g->dweights.up, g->accumulate, m->out, false);
    routing_combine(context, r, m->out, false, g->dx);
    linear_backward(context, router_of(m), g->dlogits, g->dweights.router, g->accumulate, g->dx,
                    add_to(g->dx, r->width));
}
