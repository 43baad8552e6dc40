#include "model/layers/queries_keys.h"

#include "ops/qk_norm.h"

matrix queries_keys_of(const pass *p, int64_t layer) {
    matrix qk = saved_of(p, layer)->qkv;
    if (has_qk_gains(&p->net->config))
        qk.data = p->net->work.rotated;
    return qk;
}

/* Of the batch's rows from `first` on. */
static rotary_problem rotary_of(const pass *p, int64_t layer, int64_t first) {
    const transformer *net = p->net;
    const model_config *c = &net->config;
    const layer_options options = model_layer_options(c, layer);
    const matrix qk = submatrix(queries_keys_of(p, layer), first, 0);
    const int64_t heads = c->n_head + model_kv_heads(c);
    return (rotary_problem){
        .rows = batch_rows(p->batch) - first,
        .heads = heads,
        .head_size = model_head_dim(c),
        .stride = qk.row,
        .positions = p->batch->positions + first,
        .table = !options.has_rope        ? NULL
                 : options.has_local_rope ? net->local_rotary_table
                                          : net->rotary_table,
        .dtype = qk.dtype,
        .x = qk.data,
        .scale = c->family->norms_after_rope ? saved_of(p, layer)->qk_scale + first * heads : NULL,
        .epsilon = (float)model_norm_eps(c)};
}

static qk_norm qk_norm_of(const pass *p, int64_t layer) {
    const model_config *c = &p->net->config;
    const int64_t q_width = layers_of(p, layer)->q_gain->rows,
                  k_width = layers_of(p, layer)->k_gain->rows, of_q = model_q_dim(c) / q_width,
                  of_k = model_kv_dim(c) / k_width;
    return (qk_norm){
        .rows = p->rows,
        .parts = {{.count = of_q, .width = q_width}, {.count = of_k, .width = k_width}},
        .epsilon = model_norm_eps(c),
        .x = own_rows(p, saved_of(p, layer)->qkv),
        .scale = own_floats(p, saved_of(p, layer)->qk_scale, of_q + of_k)};
}

/* For each element of q and k. */
static const float *gains_of(const pass *p, int64_t layer) {
    const model_config *c = &p->net->config;
    write_gains(p, layers_of(p, layer)->q_gain, model_q_dim(c), p->net->gains);
    write_gains(p, layers_of(p, layer)->k_gain, model_kv_dim(c), p->net->gains + model_q_dim(c));
    return p->net->gains;
}

void queries_keys_forward(const pass *p, int64_t layer) {
    const rotary_problem rotary = rotary_of(p, layer, p->first);
    if (has_qk_gains(&p->net->config)) {
        const qk_norm norm = qk_norm_of(p, layer);
        qk_norm_forward(p->net->context, &norm);
    } else if (rotary.table) {
        rotary_forward(p->net->context, &rotary);
    }
}

void queries_keys_prepare(const pass *p, int64_t layer) {
    if (!has_qk_gains(&p->net->config))
        return;
    rotary_problem rotary = rotary_of(p, layer, 0); /* a prefix has keys in each pass */
    rotary.source = saved_of(p, layer)->qkv.data, rotary.gains = gains_of(p, layer);
    rotary_forward(p->net->context, &rotary);
}

void queries_keys_backward(const pass *p, int64_t layer) {
    const block_layers *block = layers_of(p, layer);
    const rotary_problem rotary = rotary_of(p, layer, p->first);
    float *dx = own_floats(p, p->net->work.d_qkv, rotary.stride);
    if (rotary.table)
        rotary_backward(p->net->context, &rotary, dx);
    if (!has_qk_gains(&p->net->config))
        return;
    const qk_norm norm = qk_norm_of(p, layer);
    qk_norm_backward(p->net->context, &norm,
                     &(qk_norm_gradients){.gains = gains_of(p, layer),
                                          .dx = dx,
                                          .dgain = {grad_of(block->q_gain), grad_of(block->k_gain)},
                                          .accumulate = p->backward.accumulate});
}
