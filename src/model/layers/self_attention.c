#include "model/layers/self_attention.h"

#include "model/layers/queries_keys.h"
#include "model/layers/saved_prefix.h"
#include "model/layers/value_embeddings.h"
#include "ops/attention/attention.h"
#include "ops/row_selection.h"

static stream_norm norm_of(const pass *p, int64_t layer) {
    return (stream_norm){.layer = layers_of(p, layer)->attention_norm,
                         .saved = own_norm_rows(p, saved_of(p, layer)->attention_norm),
                         .requires_grad = layers_of(p, layer)->requires_grad.attention_norm};
}

/* `rest` is the pass after attention. */
static stream_norm post_norm_of(const pass *rest, int64_t layer) {
    return (stream_norm){.layer = layers_of(rest, layer)->attention_post_norm,
                         .saved = own_norm_rows(rest, saved_of(rest, layer)->attention_post_norm)};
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

/* Over all rows of the batch, since a prefix has keys in each pass. */
static attention_problem attention_of(const pass *p, int64_t layer) {
    const model_config *c = &p->net->config;
    const saved_block *saved = saved_of(p, layer);
    const matrix *qkv = &saved->qkv, qk = queries_keys_of(p, layer);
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
        .score_divisor = model_score_divisor(c),
        .window = model_layer_options(c, layer).window,
        .dtype = qkv->dtype,
        .arithmetic = attention_format(p->net->context, p->precision, model_head_dim(c)),
        .q = qk.data,
        .k = matrix_element(&qk, 0, model_q_dim(c)),
        .v = matrix_element(qkv, 0, model_q_dim(c) + model_kv_dim(c)),
        .q_stride = qkv->row,
        .kv_stride = qkv->row,
        .out = saved->attended.data,
        .logsumexp = saved->logsumexp};
}

/* With the sizes and the buffers of `plain`. */
static void attend_to_cache(const pass *p, int64_t layer, const attention_problem *plain) {
    paged_attention(p->net->context,
                    &(paged_attention_problem){.sequences = plain->sequences,
                                               .cu_seqlens = plain->cu_seqlens,
                                               .cached = p->cache->sequences,
                                               .layer = layer,
                                               .dtype = p->cache->dtype,
                                               .heads = plain->heads,
                                               .kv_heads = plain->kv_heads,
                                               .head_size = plain->head_size,
                                               .score_divisor = plain->score_divisor,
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
    const attention_problem attention = attention_of(p, layer);

    const linear_problem qkv =
        qkv_projection(p, layer, stream_norm_forward(p, &norm, stream), own_rows(p, saved->qkv));
    linear_layer_forward(p, layers_of(p, layer)->qkv, &qkv, overwrite());
    value_embeddings_forward(p, layer);
    queries_keys_forward(p, layer);
    saved_prefix_forward(p, layer);
    queries_keys_prepare(p, layer);
    if (p->cache)
        attend_to_cache(p, layer, &attention);
    else
        attention_forward(context, &attention);
    const linear_problem out = out_projection(p, layer, stream);
    if (selects_rows(p, layer))
        rows_gather(output_rows_of(p), out.y, out.outputs, stream);
    const pass rest = after_attention(p, layer);
    const stream_norm post_norm = post_norm_of(&rest, layer);
    sublayer_output_forward(&rest, layers_of(p, layer)->attention_out, out, &post_norm, stream);
}

/* From d_attended to d_qkv. */
static void heads_backward(const pass *p, int64_t layer) {
    transformer *net = p->net;
    const attention_problem attention = attention_of(p, layer);
    float *dq = net->work.d_qkv, *dk = dq + model_q_dim(&net->config);
    queries_keys_prepare(p, layer);
    attention_backward(net->context, &attention,
                       &(attention_gradients){.dout = net->work.d_attended,
                                              .dq = dq,
                                              .dk = dk,
                                              .dv = dk + model_kv_dim(&net->config),
                                              .prefix_terms = net->work.prefix_terms});
    saved_prefix_backward(p, layer);
    queries_keys_backward(p, layer);
    value_embeddings_backward(p, layer);
}

void self_attention_backward(const pass *p, int64_t layer) {
    const workspace *work = &p->net->work;
    const block_layers *block = layers_of(p, layer);
    const stream_norm norm = norm_of(p, layer);
    const matrix d_qkv = own_rows(p, by_rows(work->d_qkv, qkv_stride(&p->net->config)));
    const linear_problem out = out_projection(p, layer, p->net->d_stream),
                         qkv = qkv_projection(p, layer, saved_output(&norm), d_qkv);

    float *d_attended =
        block->requires_grad.qkv ? own_floats(p, work->d_attended, out.inputs) : NULL;
    const pass rest = after_attention(p, layer);
    const stream_norm post_norm = post_norm_of(&rest, layer);
    linear_layer_backward(&rest, block->attention_out, &out,
                          (linear_gradients){.dy = sublayer_output_backward(&rest, &post_norm),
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
