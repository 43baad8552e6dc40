#include "model/layers/self_attention.h"

#include "linalg/arrays.h"
#include "ops/attention/attention.h"

static stream_norm norm_of(const pass *p, int64_t layer) {
    return (stream_norm){.layer = layers_of(p, layer)->attention_norm,
                         .saved = saved_of(p, layer)->attention_norm};
}

/* If `rounds`, the forward pass goes on with the values that the backward pass will see. */
static void save_activation(const pass *p, saved_rows rows, bool rounds) {
    if (rows.bf16)
        array_to_bf16(p->net->context, rows.values, rows.bf16, p->rows * rows.width, rounds);
}

static void restore_activation(const pass *p, saved_rows rows) {
    if (rows.bf16)
        array_from_bf16(p->net->context, rows.values, rows.bf16, p->rows * rows.width);
}

static linear_problem qkv_projection(const pass *p, int64_t layer, matrix x, float *y) {
    const model_config *c = &p->net->config;
    return linear_problem_of(layers_of(p, layer)->qkv, p->rows, x, by_rows(y, model_qkv_dim(c)),
                             c->precision);
}

static linear_problem out_projection(const pass *p, int64_t layer, float *y) {
    const model_config *c = &p->net->config;
    const saved_rows *x = &saved_of(p, layer)->attended;
    return linear_problem_of(layers_of(p, layer)->attention_out, p->rows,
                             x->bf16 ? typed_rows(x->bf16, ORTHIC_BFLOAT16, x->width)
                                     : by_rows(x->values, x->width),
                             by_rows(y, c->model_dim), c->precision);
}

static rotary_problem rotary_of(const pass *p, int64_t layer) {
    const model_config *c = &p->net->config;
    const saved_block *saved = saved_of(p, layer);
    return (rotary_problem){.rows = p->rows,
                            .heads = c->n_head + model_kv_heads(c),
                            .head_size = model_head_dim(c),
                            .stride = saved->qkv.width,
                            .positions = p->batch->positions,
                            .table = p->net->rotary_table,
                            .x = saved->qkv.values,
                            .scale = saved->qk_scale,
                            .epsilon = (float)model_norm_eps(c)};
}

static attention_problem attention_of(const pass *p, int64_t layer) {
    const model_config *c = &p->net->config;
    const saved_block *saved = saved_of(p, layer);
    const float *q = saved->qkv.values, *k = q + model_q_dim(c);
    return (attention_problem){.sequences = p->batch->sequences,
                               .cu_seqlens = p->batch->cu_seqlens,
                               .heads = c->n_head,
                               .kv_heads = model_kv_heads(c),
                               .head_size = model_head_dim(c),
                               .window = model_layer_options(c, layer).window,
                               .q = q,
                               .k = k,
                               .v = k + model_kv_dim(c),
                               .q_stride = saved->qkv.width,
                               .kv_stride = saved->qkv.width,
                               .out = saved->attended.values,
                               .logsumexp = saved->logsumexp};
}

/* Stores the problem's keys and values in the cache, and points the problem there. */
static void use_cache(const pass *p, int64_t layer, attention_problem *attention) {
    const kv_cache *cache = p->cache;
    kv_cache_store(p->net->context, cache, layer, p->batch, attention->k, attention->v,
                   attention->kv_stride);
    attention->k = cache->keys + kv_cache_offset(cache, layer);
    attention->v = cache->values + kv_cache_offset(cache, layer);
    attention->kv_stride = cache->width;
    attention->cache_lengths = cache->lengths, attention->cache_capacity = cache->capacity;
}

void self_attention_forward(const pass *p, int64_t layer, float *stream) {
    orthic_context *context = p->net->context;
    const saved_block *saved = saved_of(p, layer);
    const stream_norm norm = norm_of(p, layer);
    const rotary_problem rotary = rotary_of(p, layer);
    attention_problem attention = attention_of(p, layer);

    const linear_problem qkv = qkv_projection(p, layer, stream_norm_forward(p, &norm, stream),
                                              saved->qkv.values),
                         out = out_projection(p, layer, stream);
    linear_forward(context, &qkv, overwrite());
    if (rotary.table)
        rotary_forward(context, &rotary);
    /* Rounded, so that the logsumexp fits the scores that the backward pass computes. */
    save_activation(p, saved->qkv, true);
    if (p->cache)
        use_cache(p, layer, &attention);
    attention_forward(context, &attention);
    save_activation(p, saved->attended, false);
    linear_forward(context, &out, add_to(stream, out.outputs));
}

/* From d_attended to d_qkv. */
static void heads_backward(const pass *p, int64_t layer) {
    transformer *net = p->net;
    const rotary_problem rotary = rotary_of(p, layer);
    const attention_problem attention = attention_of(p, layer);
    float *dq = net->work.d_qkv, *dk = dq + model_q_dim(&net->config);
    restore_activation(p, saved_of(p, layer)->qkv);
    restore_activation(p, saved_of(p, layer)->attended);
    attention_backward(net->context, &attention,
                       &(attention_gradients){.dout = net->work.d_attended,
                                              .dq = dq,
                                              .dk = dk,
                                              .dv = dk + model_kv_dim(&net->config)});
    if (rotary.table)
        rotary_backward(net->context, &rotary, dq);
}

void self_attention_backward(const pass *p, int64_t layer) {
    const workspace *work = &p->net->work;
    const block_layers *block = layers_of(p, layer);
    const stream_norm norm = norm_of(p, layer);
    const linear_problem out = out_projection(p, layer, p->net->d_stream),
                         qkv = qkv_projection(p, layer, norm.saved.normalized, work->d_qkv);

    float *d_attended = block->requires_grad.qkv ? work->d_attended : NULL;
    linear_layer_backward(p, block->attention_out, &out,
                          (linear_gradients){.dy = out.y,
                                             .dx = by_rows(d_attended, out.inputs),
                                             .dx_epilogue = overwrite()});
    if (!d_attended)
        return;
    heads_backward(p, layer);
    run_gradient_hook(p, block->grads_end);
    linear_layer_backward(p, block->qkv, &qkv, gradients_after_norm(p, &norm, qkv.y));
    stream_norm_backward(p, &norm, block->requires_grad.input ? ADD_TO_STREAM : SKIP_STREAM);
}
