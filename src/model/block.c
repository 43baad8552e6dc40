/* The residual stream and its gradient are updated in place: a norm's backward pass needs only the
 * normalized rows. */
#include "model/block.h"

#include "linalg/arrays.h"
#include "model/mixture.h"
#include "ops/activation.h"
#include "ops/attention.h"
#include "ops/columns.h"
#include "ops/norm.h"

static const saved_block *saved_of(const pass *p, int64_t layer) {
    return &p->net->blocks[p->no_grad ? 0 : layer];
}

static const float *weight_of(const pass *p, int64_t layer, tensor_kind kind) {
    const model_config *c = &p->net->config;
    return model_has(c, kind) ? p->weights + model_offset(c, layer, kind) : NULL;
}

static float *gradient_of(const pass *p, const float *weight) {
    return weight ? p->grads + (weight - p->weights) : NULL;
}

/* If `rounds`, this pass goes on with the values that the backward pass will see. */
static void save_activation(const pass *p, kept_rows rows, bool rounds) {
    if (rows.bf16 && p->grads)
        array_to_bf16(p->net->context, rows.values, rows.bf16, p->rows * rows.width, rounds);
}

static void restore_activation(const pass *p, kept_rows rows) {
    if (rows.bf16)
        array_from_bf16(p->net->context, rows.values, rows.bf16, p->rows * rows.width);
}

stream_norm stream_norm_of(const pass *p, int64_t layer, tensor_kind gain, saved_norm saved) {
    return (stream_norm){saved, weight_of(p, layer, gain), weight_of(p, layer, gain + 1)};
}

static norm_problem norm_problem_of(const pass *p, const stream_norm *norm) {
    const model_config *c = &p->net->config;
    return (norm_problem){{.rows = p->rows,
                           .width = c->model_dim,
                           .centered = c->norm == NORM_LAYER || norm->bias,
                           .epsilon = model_norm_eps(c),
                           .scale = norm->saved.scale}};
}

static void apply_gain(const pass *p, const stream_norm *norm) {
    const dense_matrix normalized = {p->rows, p->net->config.model_dim,
                                     norm->saved.normalized.values};
    if (norm->gain)
        columns_scale(p->net->context, normalized, norm->gain, norm->bias, p->net->derived);
}

void stream_norm_forward(const pass *p, const stream_norm *norm, const float *stream) {
    norm_problem problem = norm_problem_of(p, norm);
    problem.all.at[NORM_X] = (strided_rows){(float *)stream, problem.all.width};
    problem.all.at[NORM_Y] = (strided_rows){norm->saved.normalized.values, problem.all.width};
    norm_run(p->net->context, &problem);
    save_activation(p, norm->saved.normalized, false);
    apply_gain(p, norm);
}

static void stream_norm_restore(const pass *p, const stream_norm *norm) {
    restore_activation(p, norm->saved.normalized);
    apply_gain(p, norm);
}

void stream_norm_backward(const pass *p, const stream_norm *norm, bool accumulate) {
    transformer *net = p->net;
    const int64_t d = net->config.model_dim;
    const dense_matrix dy = {p->rows, d, net->d_branch};
    if (norm->gain)
        columns_sum(net->context, dy, norm->saved.normalized.values, gradient_of(p, norm->gain),
                    p->accumulate);
    if (norm->bias)
        columns_sum(net->context, dy, NULL, gradient_of(p, norm->bias), p->accumulate);
    norm_problem problem = norm_problem_of(p, norm);
    problem.all.weight = norm->gain;
    problem.all.at[NORM_X] = (strided_rows){norm->saved.normalized.values, d};
    problem.all.at[NORM_DY] = (strided_rows){net->d_branch, d};
    problem.all.at[NORM_DSUM] = (strided_rows){accumulate ? net->x : NULL, d};
    problem.all.at[NORM_DX] = (strided_rows){net->x, d};
    norm_run(net->context, &problem);
}

static void layer_backward(const pass *p, linear_problem layer, const float *dy, float *dx,
                           epilogue dx_epilogue) {
    if (layer.bias)
        columns_sum(p->net->context, (dense_matrix){layer.rows, layer.outputs, dy}, NULL,
                    gradient_of(p, layer.bias), p->accumulate);
    linear_backward(p->net->context, layer, dy, gradient_of(p, layer.weight), p->accumulate, dx,
                    dx_epilogue);
}

/* The operations of each half of a block, described once for both passes. */
typedef struct {
    stream_norm norm;
    linear_problem qkv, out;
    rotary_problem rotary;
    attention_problem attention;
} attention_steps;

static attention_steps attention_steps_of(const pass *p, int64_t layer) {
    const model_config *c = &p->net->config;
    const saved_block *saved = saved_of(p, layer);
    const int64_t d = c->model_dim, q = model_q_dim(c), all = model_qkv_dim(c);
    const stream_norm norm = stream_norm_of(p, layer, BLOCK_ATTENTION_GAIN, saved->attention_norm);
    float *new_qkv = saved->qkv.values + p->known * all;
    return (attention_steps){
        .norm = norm,
        .qkv = {p->rows, d, all, stream_norm_result(p, &norm), weight_of(p, layer, BLOCK_Q),
                weight_of(p, layer, BLOCK_Q_BIAS), c->precision},
        .out = {p->rows, q, d, saved->attended.values, weight_of(p, layer, BLOCK_ATTENTION_OUT),
                weight_of(p, layer, BLOCK_ATTENTION_OUT_BIAS), c->precision},
        .rotary = {.rows = p->rows,
                   .positions = p->net->positions,
                   .heads = c->n_head + model_kv_heads(c),
                   .head_size = model_head_dim(c),
                   .stride = all,
                   .table = p->net->rotary_table,
                   .x = new_qkv,
                   .scale = saved->qk_scale,
                   .epsilon = (float)model_norm_eps(c)},
        .attention = {.sequences = p->sequences,
                      .cu_seqlens = p->net->cu_seqlens,
                      .heads = c->n_head,
                      .kv_heads = model_kv_heads(c),
                      .head_size = model_head_dim(c),
                      .cache_lengths = p->known ? &p->net->cache_length : NULL,
                      .q = new_qkv,
                      .k = saved->qkv.values + q,
                      .v = saved->qkv.values + q + model_kv_dim(c),
                      .q_stride = all,
                      .kv_stride = all,
                      .out = saved->attended.values,
                      .logsumexp = saved->logsumexp},
    };
}

static void attend_forward(const pass *p, int64_t layer, float *stream) {
    orthic_context *context = p->net->context;
    const attention_steps steps = attention_steps_of(p, layer);
    stream_norm_forward(p, &steps.norm, stream);
    linear_forward(context, steps.qkv, steps.rotary.x, overwrite());
    if (steps.rotary.table)
        rotary_forward(context, &steps.rotary);
    save_activation(p, saved_of(p, layer)->qkv,
                    true); /* the saved sums must fit the scores computed later */
    attention_forward(context, &steps.attention);
    save_activation(p, saved_of(p, layer)->attended, false);
    linear_forward(context, steps.out, stream, add_to(stream, steps.out.outputs));
}

static void attend_backward(const pass *p, int64_t layer) {
    transformer *net = p->net;
    const attention_steps steps = attention_steps_of(p, layer);
    float *dqkv = net->dwide, *dk = dqkv + model_q_dim(&net->config);
    restore_activation(p, saved_of(p, layer)->attended);
    restore_activation(p, saved_of(p, layer)->qkv);
    layer_backward(p, steps.out, net->x, net->d_branch, overwrite());
    attention_backward(
        net->context, &steps.attention,
        &(attention_gradients){net->d_branch, dqkv, dk, dk + model_kv_dim(&net->config)});
    if (steps.rotary.table)
        rotary_backward(net->context, &steps.rotary, dqkv);
    run_gradient_hook(p, layer);
    stream_norm_restore(p, &steps.norm);
    layer_backward(p, steps.qkv, dqkv, net->d_branch, overwrite());
    stream_norm_backward(p, &steps.norm, true);
}

typedef struct {
    stream_norm norm;
    linear_problem up, down;
    activation_problem activation;
    bool is_fused;
} feed_steps;

static feed_steps feed_steps_of(const pass *p, int64_t layer) {
    const model_config *c = &p->net->config;
    const architecture *arch = architecture_of(c->arch);
    const saved_block *saved = saved_of(p, layer);
    const int64_t d = c->model_dim, hidden = model_hidden_dim(c);
    const stream_norm norm = stream_norm_of(p, layer, BLOCK_MLP_GAIN, saved->mlp_norm);
    return (feed_steps){
        .norm = norm,
        .up = {p->rows, d, saved_hidden_dim(c), stream_norm_result(p, &norm),
               weight_of(p, layer, arch->is_gated ? BLOCK_GATE : BLOCK_UP),
               weight_of(p, layer, arch->is_gated ? BLOCK_GATE_BIAS : BLOCK_UP_BIAS), c->precision},
        .down = {p->rows, hidden, d,
                 has_fused_activation(c) ? saved->hidden.values : p->net->derived,
                 weight_of(p, layer, BLOCK_DOWN), weight_of(p, layer, BLOCK_DOWN_BIAS),
                 c->precision},
        .activation = {arch->activation, arch->is_gated, p->rows, hidden, saved->hidden.values},
        .is_fused = has_fused_activation(c),
    };
}

static void dense_forward(const pass *p, const feed_steps *steps, float *stream) {
    orthic_context *context = p->net->context;
    linear_forward(context, steps->up, steps->activation.x,
                   (epilogue){.alpha = 1, .finish = steps->is_fused ? FINISH_RELU2 : FINISH_NONE});
    if (p->recomputes)
        return;
    if (!steps->is_fused)
        activation_forward(context, &steps->activation, p->net->derived);
    linear_forward(context, steps->down, stream, add_to(stream, steps->down.outputs));
}

static void dense_backward(const pass *p, const feed_steps *steps) {
    transformer *net = p->net;
    float *hidden = steps->activation.x;
    if (steps->is_fused) {
        layer_backward(p, steps->down, net->x, net->dwide,
                       (epilogue){.alpha = 1, .finish = FINISH_RELU2_GRADIENT, .saved = hidden});
    } else {
        activation_forward(net->context, &steps->activation, net->derived);
        layer_backward(p, steps->down, net->x, net->dwide, overwrite());
        activation_backward(net->context, &steps->activation, net->dwide);
    }
    stream_norm_restore(p, &steps->norm);
    layer_backward(p, steps->up, steps->is_fused ? net->dwide : hidden, net->d_branch, overwrite());
}

static mixture_tensors experts_in(const pass *p, const float *all, int64_t layer) {
    const model_config *c = &p->net->config;
    float *base = (float *)all;
    return (mixture_tensors){base + model_offset(c, layer, BLOCK_ROUTER),
                             base + model_offset(c, layer, BLOCK_UP),
                             base + model_offset(c, layer, BLOCK_DOWN)};
}

static mixture mixture_of(const pass *p, int64_t layer) {
    const saved_block *saved = saved_of(p, layer);
    mixture m = {saved->routes,
                 model_hidden_dim(&p->net->config),
                 experts_in(p, p->weights, layer),
                 saved->mlp_norm.normalized.values,
                 saved->hidden.values,
                 saved->experts_out,
                 p->net->sorted,
                 p->net->config.precision};
    m.routes.sequences = p->sequences, m.routes.tokens = p->rows,
    m.routes.cu_seqlens = p->net->cu_seqlens;
    return m;
}

static void experts_forward(const pass *p, int64_t layer, float *stream) {
    transformer *net = p->net;
    const mixture m = mixture_of(p, layer);
    const double balance = mixture_forward(net->context, &m, stream);
    if (!p->grads || p->recomputes)
        return;
    net->report.balance += balance;
    for (int64_t e = 0; e < m.routes.experts; e++)
        net->report.counts[layer * m.routes.experts + e] += (double)m.routes.lengths[e];
}

static void experts_backward(const pass *p, int64_t layer) {
    transformer *net = p->net;
    const mixture m = mixture_of(p, layer);
    mixture_backward(net->context, &m,
                     &(mixture_gradients){net->x, p->balance_weight, experts_in(p, p->grads, layer),
                                          p->accumulate, net->d_branch, net->dwide, net->dlogits});
}

void block_forward(const pass *p, int64_t layer, float *stream) {
    const feed_steps steps = feed_steps_of(p, layer);
    attend_forward(p, layer, stream);
    stream_norm_forward(p, &steps.norm, stream);
    if (p->net->config.n_expert > 0)
        experts_forward(p, layer, stream);
    else
        dense_forward(p, &steps, stream);
    save_activation(p, saved_of(p, layer)->hidden, false);
}

void block_backward(const pass *p, int64_t layer) {
    const feed_steps steps = feed_steps_of(p, layer);
    run_gradient_hook(p, layer);
    restore_activation(p, saved_of(p, layer)->hidden);
    if (p->net->config.n_expert > 0) {
        stream_norm_restore(p, &steps.norm);
        experts_backward(p, layer);
    } else {
        dense_backward(p, &steps);
    }
    stream_norm_backward(p, &steps.norm, true);
    run_gradient_hook(p, layer);
    attend_backward(p, layer);
}
