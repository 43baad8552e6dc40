/* Whole passes: the embedding, the blocks, and the final norm. */
#include "model/transformer.h"

#include <string.h>

#include "linalg/arrays.h"
#include "model/layers/feed_forward.h"
#include "model/layers/ngrams.h"
#include "model/layers/self_attention.h"
#include "ops/embedding.h"

static pass pass_over(transformer *net, const token_batch *batch, bool skips_prefix) {
    const int64_t first = skips_prefix ? batch_length(batch, 0) : 0;
    return (pass){.net = net,
                  .batch = batch,
                  .first = first,
                  .rows = batch_rows(batch) - first,
                  .precision = net->config.precision};
}

static embedding_problem lookup_of(const pass *p) {
    const model_config *c = &p->net->config;
    return (embedding_problem){.rows = p->rows,
                               .vocab = c->vocab_size,
                               .width = c->model_dim,
                               .tokens = p->batch->inputs + p->first,
                               .is_scaled = c->family->scales_embedding,
                               .position_table = values_of(p->net->parameters->positions),
                               .positions = p->batch->positions + p->first,
                               .max_positions = model_max_positions(c)};
}

static stream_norm final_norm_of(const transformer *net) {
    return (stream_norm){.layer = net->parameters->final_norm, .saved = net->final_norm};
}

/* NULL unless the block is recomputed. */
static float *saved_input(const pass *p, int64_t layer) {
    return own_floats(p, p->net->blocks[layer].input, p->net->config.model_dim);
}

static void block_forward(const pass *p, int64_t layer, float *stream) {
    self_attention_forward(p, layer, stream);
    const pass rest = after_attention(p, layer);
    feed_forward_forward(&rest, layer, stream);
}

static transformer_output forward(const pass *p) {
    transformer *net = p->net;
    const model_config *c = &net->config;
    const embedding_problem lookup = lookup_of(p);
    const stream_norm norm = final_norm_of(net);
    embedding_forward(net->context, &lookup, weight_matrix(net->parameters->embedding),
                      net->stream);
    ngrams_forward(p, net->stream);
    for (int64_t layer = 0; layer < c->n_layer; layer++) {
        float *input = saved_input(p, layer);
        if (input && !p->no_grad && layers_of(p, layer)->requires_grad.output)
            array_scale(net->context, input, 1, net->stream, p->rows * c->model_dim);
        block_forward(p, layer, net->stream);
    }
    const pass rest = after_attention(p, c->n_layer - 1);
    return (transformer_output){.context = net->context,
                                .rows = rest.rows,
                                .hidden = stream_norm_forward(&rest, &norm, net->stream),
                                .d_hidden = p->no_grad ? NULL : net->work.d_norm_output,
                                .head = net->parameters->head,
                                .head_precision = is_float8(p->precision) ? model_head_precision(c)
                                                                          : p->precision,
                                .logits = net->work.logits,
                                .logit_rows = net->logit_rows,
                                .is_sliced = net->slices_head,
                                .packing_room = net->packing_room};
}

transformer_output transformer_forward(transformer *net, const token_batch *batch) {
    const pass p = pass_over(net, batch, batch->inherits_prefix);
    return forward(&p);
}

transformer_output transformer_forward_no_grad(transformer *net, const token_batch *batch) {
    pass p = pass_over(net, batch, batch->inherits_prefix);
    p.no_grad = true;
    if (may_use_int8(p.precision)) /* its noise would count against the weights in a validation */
        p.precision = PRECISION_FP32;
    return forward(&p);
}

static void block_backward(const pass *p, int64_t layer) {
    float *input = saved_input(p, layer);
    if (input) {
        pass again = *p;
        again.recomputes = true;
        block_forward(&again, layer, input);
    }
    /* The hook also lets pending collectives progress, so it may get the same offset again. */
    run_gradient_hook(p, layers_of(p, layer)->grads_end);
    const pass rest = after_attention(p, layer);
    feed_forward_backward(&rest, layer);
    run_gradient_hook(p, layers_of(p, layer)->grads_end);
    if (layers_of(p, layer)->requires_grad.middle)
        self_attention_backward(p, layer);
}

static void lookup_backward(const pass *p) {
    transformer *net = p->net;
    const parameter_table *table = net->parameters;
    const embedding_problem lookup = lookup_of(p);
    if (grad_of(table->embedding))
        embedding_backward(
            net->context, &lookup, net->d_stream,
            table_gradient_of(table->embedding,
                              p->backward.accumulate || table->head.weight == table->embedding));
    ngrams_backward(p);
    if (grad_of(table->positions))
        embedding_positions_backward(net->context, &lookup, net->d_stream,
                                     grad_of(table->positions), p->backward.accumulate);
}

void transformer_backward(transformer *net, const token_batch *batch,
                          const backward_options *options) {
    pass p = pass_over(net, batch, batch->hands_on_prefix);
    p.backward = *options;
    const stream_norm norm = final_norm_of(net);
    const int64_t last = net->config.n_layer - 1;
    const pass rest = after_attention(&p, last);
    stream_norm_backward(
        &rest, &norm, layers_of(&p, last)->requires_grad.output ? OVERWRITE_STREAM : SKIP_STREAM);
    for (int64_t layer = last; layer >= 0 && layers_of(&p, layer)->requires_grad.output; layer--)
        block_backward(&p, layer);
    run_gradient_hook(&p, layers_of(&p, 0)->grads_start);
    lookup_backward(&p);
}

float *transformer_decode(transformer *net, kv_cache *cache, const token_batch *batch,
                          const int32_t *rows, int64_t count) {
    pass p = pass_over(net, batch, false);
    p.no_grad = true, p.cache = cache;
    kv_cache_extend(cache, batch);
    const transformer_output output = forward(&p);
    if (count == 0)
        return output.logits;
    const matrix chosen =
        rows_gather((row_selection){.rows = output.rows, .chosen = rows, .count = count},
                    output.hidden, net->config.model_dim, net->work.last_hidden);
    const linear_problem head =
        linear_problem_of(output.head, count, chosen,
                          by_rows(output.logits, net->config.vocab_size), output.head_precision);
    linear_forward(net->context, &head, overwrite());
    return output.logits;
}

expert_report transformer_expert_report(const transformer *net) { return net->report; }

void transformer_clear_expert_report(transformer *net) {
    net->report.balance = 0;
    memset(net->report.counts, 0,
           (size_t)(net->config.n_layer * net->config.n_expert) * sizeof *net->report.counts);
}
