#include "model/layers/self_attention.h"

#include "model/layers/kept_prefix.h"
#include "ops/attention/attention.h"
#include "ops/row_selection.h"

static stream_norm norm_of(const pass *p, int64_t layer) {
    return (stream_norm){.layer = layers_of(p, layer)->attention_norm,
                         .saved = own_norm_rows(p, saved_of(p, layer)->attention_norm),
                         .requires_grad = layers_of(p, layer)->requires_grad.attention_norm};
}

static row_selection output_rows_of(const pass *p) {
    return (row_selection){.first = p->first,
                           .rows = p->rows,
                           .chosen = p->batch->output_rows,
                           .count = p->batch->output_count};
}

static linear_problem qkv_projection(const pass *p, int64_t layer, matrix x, matrix y) {
    const transformer *net = p->net;
    linear_problem qkv = linear_problem_of(layers_of(p, layer)->qkv, p->rows, x, y, p->precision);
    if (selects_rows(p, layer))
        qkv.selected = (output_selection){.outputs = model_q_dim(&net->config),
                                          .rows = output_rows_of(p),
                                          .packed = net->parameters->packed_last_qkv,
                                          .scratch = net->work.query_scratch};
    return qkv;
}

/* After attention has run. */
static linear_problem out_projection(const pass *p, int64_t layer, float *y) {
    const model_config *c = &p->net->config;
    matrix x = own_rows(p, saved_of(p, layer)->attended);
    if (selects_rows(p, layer))
        x = rows_gather(output_rows_of(p), x, x.row, p->net->work.attended_outputs);
    return linear_problem_of(layers_of(p, layer)->attention_out, after_attention(p, layer).rows, x,
                             by_rows(y, c->model_dim), p->precision);
}

static rotary_problem rotary_of(const pass *p, int64_t layer) {
    const model_config *c = &p->net->config;
    const saved_block *saved = saved_of(p, layer);
    const int64_t heads = c->n_head + model_kv_heads(c);
    return (rotary_problem){.rows = p->rows,
                            .heads = heads,
                            .head_size = model_head_dim(c),
                            .stride = saved->qkv.row,
                            .positions = p->batch->positions + p->first,
                            .table = p->net->rotary_table,
                            .dtype = saved->qkv.dtype,
                            .x = own_rows(p, saved->qkv).data,
                            .scale = own_floats(p, saved->qk_scale, heads),
                            .epsilon = (float)model_norm_eps(c)};
}

/* Over all rows of the batch, since a prefix has keys in each pass. */
static attention_problem attention_of(const pass *p, int64_t layer) {
    const model_config *c = &p->net->config;
    const saved_block *saved = saved_of(p, layer);
    const matrix *qkv = &saved->qkv;
    return (attention_problem){
        .sequences = p->batch->sequences,
        .cu_seqlens = p->batch->cu_seqlens,
        .prefixes = p->batch->prefixes,
        .first_query = p->first,
        .queries = selects_rows(p, layer) ? p->batch->output_rows : NULL,
        .query_count = p->batch->output_count,
        .heads = c->n_head,
        .kv_heads = model_kv_heads(c),
        .head_size = model_head_dim(c),
        .window = model_layer_options(c, layer).window,
        .dtype = qkv->dtype,
        .arithmetic = attention_format(p->net->context, p->precision, model_head_dim(c)),
        .q = qkv->data,
        .k = matrix_element(qkv, 0, model_q_dim(c)),
        .v = matrix_element(qkv, 0, model_q_dim(c) + model_kv_dim(c)),
        .q_stride = qkv->row,
        .kv_stride = qkv->row,
        .out = saved->attended.data,
        .logsumexp = saved->logsumexp};
}

/* With the sizes and the buffers of `plain`. */
static void attend_to_cache(const pass *p, int64_t layer, const attention_problem *plain) {
    paged_attention(p->net->context, &(paged_attention_problem){.sequences = plain->sequences,
                                                                .cu_seqlens = plain->cu_seqlens,
                                                                .cached = p->cache->sequences,
                                                                .layer = layer,
                                                                .dtype = p->cache->dtype,
                                                                .heads = plain->heads,
                                                                .kv_heads = plain->kv_heads,
                                                                .head_size = plain->head_size,
                                                                .window = plain->window,
                                                                .q = plain->q,
                                                                .k = plain->k,
                                                                .v = plain->v,
                                                                .stride = plain->q_stride,
                                                                .out = plain->out});
}

void self_attention_forward(const pass *p, int64_t layer, float *stream) {
    orthic_context *context = p->net->context;
    const saved_block *saved = saved_of(p, layer);
    const stream_norm norm = norm_of(p, layer);
    const rotary_problem rotary = rotary_of(p, layer);
    const attention_problem attention = attention_of(p, layer);

    const linear_problem qkv =
        qkv_projection(p, layer, stream_norm_forward(p, &norm, stream), own_rows(p, saved->qkv));
    linear_layer_forward(p, layers_of(p, layer)->qkv, &qkv, overwrite());
    if (rotary.table)
        rotary_forward(context, &rotary);
    kept_prefix_forward(p, layer);
    if (p->cache)
        attend_to_cache(p, layer, &attention);
    else
        attention_forward(context, &attention);
    const linear_problem out = out_projection(p, layer, stream);
    if (selects_rows(p, layer))
        rows_gather(output_rows_of(p), out.y, out.outputs, stream);
    const pass rest = after_attention(p, layer);
    linear_layer_forward(&rest, layers_of(p, layer)->attention_out, &out,
                         add_to(stream, out.outputs));
}

/* From d_attended to d_qkv. */
static void heads_backward(const pass *p, int64_t layer) {
    transformer *net = p->net;
    const rotary_problem rotary = rotary_of(p, layer);
    const attention_problem attention = attention_of(p, layer);
    float *dq = net->work.d_qkv, *dk = dq + model_q_dim(&net->config);
    attention_backward(net->context, &attention,
                       &(attention_gradients){.dout = net->work.d_attended,
                                              .dq = dq,
                                              .dk = dk,
                                              .dv = dk + model_kv_dim(&net->config),
                                              .prefix_terms = net->work.prefix_terms});
    kept_prefix_backward(p, layer);
    if (rotary.table)
        rotary_backward(net->context, &rotary, own_floats(p, dq, rotary.stride));
}

void self_attention_backward(const pass *p, int64_t layer) {
    const workspace *work = &p->net->work;
    const block_layers *block = layers_of(p, layer);
    const stream_norm norm = norm_of(p, layer);
    const matrix d_qkv = own_rows(p, by_rows(work->d_qkv, model_qkv_dim(&p->net->config)));
    const linear_problem out = out_projection(p, layer, p->net->d_stream),
                         qkv = qkv_projection(p, layer, norm.saved.normalized, d_qkv);

    float *d_attended =
        block->requires_grad.qkv ? own_floats(p, work->d_attended, out.inputs) : NULL;
    const pass rest = after_attention(p, layer);
    linear_layer_backward(&rest, block->attention_out, &out,
                          (linear_gradients){.dy = out.y,
                                             .dx = by_rows(d_attended, out.inputs),
                                             .dx_epilogue = overwrite()});
    if (!d_attended)
        return;
    if (selects_rows(p, layer)) {
        rows_spread(output_rows_of(p), out.y, out.outputs);
        rows_spread(output_rows_of(p), by_rows(d_attended, out.inputs), out.inputs);
    }
    heads_backward(p, layer);
    run_gradient_hook(p, block->grads_end);
    linear_layer_backward(p, block->qkv, &qkv, gradients_after_norm(p, &norm, qkv.y));
    stream_norm_backward(p, &norm, block->requires_grad.input ? ADD_TO_STREAM : SKIP_STREAM);
}
