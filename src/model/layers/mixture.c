#include "model/layers/mixture.h"

static routing routes_of(const pass *p, int64_t layer) {
    routing routes = saved_of(p, layer)->routes;
    routes.tokens = p->rows, routes.sequences = p->batch->sequences;
    routes.cu_seqlens = p->batch->cu_seqlens;
    return routes;
}

/* The router's products stay in float32. */
static linear_problem router_of(const pass *p, int64_t layer, matrix x, float *logits) {
    return linear_problem_of(layers_of(p, layer)->router, p->rows, x,
                             by_rows(logits, p->net->config.n_expert), PRECISION_FP32);
}

matrix mixture_sort(const pass *p, int64_t layer, matrix x) {
    const routing routes = routes_of(p, layer);
    routing_gather(p->net->context, &routes, x.dtype, x.data, p->net->work.sorted);
    return typed_rows(p->net->work.sorted, x.dtype, routes.width);
}

/* transformers' balance loss is experts * sum(choices of an expert * its mean probability), with
 * both as means over all layers and tokens. Returns it times their number after the last layer, and
 * 0 before. */
static double pool_balance(const pass *p, int64_t layer, const routing *r) {
    const pooled_load *pool = &p->net->pool;
    const int64_t layers = p->net->config.n_layer;
    for (int64_t e = 0; e < r->experts; e++) {
        if (layer == 0)
            pool->counts[e] = pool->probabilities[e] = 0;
        pool->counts[e] += (double)r->lengths[e];
    }
    for (int64_t token = 0; token < r->tokens; token++)
        for (int64_t e = 0; e < r->experts; e++)
            pool->probabilities[e] += r->probabilities[token * r->experts + e];
    double balance = 0;
    for (int64_t e = 0; layer + 1 == layers && e < r->experts; e++) {
        const double expert_load =
            (double)r->experts * pool->counts[e] / (double)(layers * r->tokens);
        pool->expert_load[e] = (float)expert_load;
        balance += expert_load * pool->probabilities[e];
    }
    return balance;
}

matrix mixture_dispatch(const pass *p, int64_t layer, matrix x) {
    transformer *net = p->net;
    const routing routes = routes_of(p, layer);
    const linear_problem router = router_of(p, layer, x, routes.probabilities);
    linear_layer_forward(p, layers_of(p, layer)->router, &router, overwrite());
    const double balance = routing_choose(net->context, &routes);
    if (!p->no_grad && !p->recomputes) {
        net->report.balance +=
            net->config.family->pools_balance ? pool_balance(p, layer, &routes) : balance;
        for (int64_t e = 0; e < routes.experts; e++)
            net->report.counts[layer * routes.experts + e] += (double)routes.lengths[e];
    }
    return mixture_sort(p, layer, x);
}

void mixture_combine(const pass *p, int64_t layer, float *stream) {
    const routing routes = routes_of(p, layer);
    routing_combine(p->net->context, &routes, saved_of(p, layer)->experts_out, true, stream);
}

matrix mixture_combine_backward(const pass *p, int64_t layer) {
    const transformer *net = p->net;
    const routing routes = routes_of(p, layer);
    routing_backward(net->context, &routes,
                     &(routing_gradients){.sorted = saved_of(p, layer)->experts_out,
                                          .drows = net->d_stream,
                                          .balance_weight = p->backward.balance_weight,
                                          .expert_load = net->config.family->pools_balance
                                                             ? net->pool.expert_load
                                                             : NULL,
                                          .dsorted = net->work.d_experts_out,
                                          .dlogits = net->work.d_router_logits});
    return by_rows(net->work.d_experts_out, routes.width);
}

void mixture_dispatch_backward(const pass *p, int64_t layer, const stream_norm *norm,
                               const float *d_sorted) {
    const workspace *work = &p->net->work;
    const routing routes = routes_of(p, layer);
    if (d_sorted)
        routing_combine(p->net->context, &routes, d_sorted, false, work->d_norm_output);
    const linear_problem router =
        router_of(p, layer, norm->saved.normalized, work->d_router_logits);
    linear_gradients gradients = gradients_after_norm(p, norm, router.y);
    gradients.dx_epilogue = add_to(work->d_norm_output, routes.width);
    linear_layer_backward(p, layers_of(p, layer)->router, &router, gradients);
}
