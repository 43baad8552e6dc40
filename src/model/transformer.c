/* Whole passes: the embedding, the blocks, and the head. */
#include "model/transformer.h"

#include <string.h>

#include "linalg/arrays.h"
#include "model/block.h"
#include "ops/columns.h"
#include "ops/embedding.h"
#include "ops/head_loss.h"

static embedding_problem lookup_of(const pass *p, const int32_t *tokens) {
    const model_config *c = &p->net->config;
    const float *positions =
        model_has(c, TENSOR_POSITIONS) ? p->weights + model_offset(c, 0, TENSOR_POSITIONS) : NULL;
    return (embedding_problem){p->rows,   c->vocab_size,     c->model_dim,          tokens,
                               positions, p->net->positions, model_max_positions(c)};
}

static stream_norm final_norm_of(const pass *p) {
    return stream_norm_of(p, 0, TENSOR_FINAL_GAIN, p->net->final_norm);
}

/* Runs everything before the head, and returns the head. */
static linear_problem forward(const pass *p, const int32_t *tokens) {
    transformer *net = p->net;
    const model_config *c = &net->config;
    const embedding_problem lookup = lookup_of(p, tokens);
    const stream_norm norm = final_norm_of(p);
    for (int64_t i = 0; i <= p->sequences; i++)
        net->cu_seqlens[i] = i * p->length;
    for (int64_t row = 0; row < p->rows; row++)
        net->positions[row] = (int32_t)(p->known + row % p->length);
    net->cache_length = p->known + p->length;
    embedding_forward(net->context, &lookup, p->weights, net->x);
    for (int64_t layer = 0; layer < c->n_layer; layer++) {
        if (p->grads && net->blocks[layer].input)
            array_scale(net->context, net->blocks[layer].input, 1, net->x, p->rows * c->model_dim);
        block_forward(p, layer, net->x);
    }
    stream_norm_forward(p, &norm, net->x);
    return (linear_problem){
        p->rows,
        c->model_dim,
        c->vocab_size,
        stream_norm_result(p, &norm),
        p->weights + model_offset(c, 0, c->tie_word_embeddings ? TENSOR_EMBEDDING : TENSOR_HEAD),
        NULL,
        model_head_precision(c)};
}

static void lookup_backward(const pass *p, const int32_t *tokens) {
    transformer *net = p->net;
    const model_config *c = &net->config;
    const embedding_problem lookup = lookup_of(p, tokens);
    embedding_backward(net->context, &lookup, net->x, p->grads,
                       p->accumulate || c->tie_word_embeddings);
    if (lookup.position_table)
        embedding_positions_backward(net->context, &lookup, net->x,
                                     p->grads + model_offset(c, 0, TENSOR_POSITIONS),
                                     p->accumulate);
}

/* Runs everything before the head, whose input's gradient is in d_branch. */
static void backward(const pass *p, const int32_t *tokens) {
    const stream_norm norm = final_norm_of(p);
    pass again = *p;
    again.recomputes = true;
    stream_norm_backward(p, &norm, false);
    for (int64_t layer = p->net->config.n_layer - 1; layer >= 0; layer--) {
        if (p->net->blocks[layer].input)
            block_forward(&again, layer, p->net->blocks[layer].input);
        block_backward(p, layer);
    }
    run_gradient_hook(p, -1);
    lookup_backward(p, tokens);
}

static pass pass_over(transformer *net, const float *weights, const token_batch *batch) {
    return (pass){.net = net,
                  .weights = weights,
                  .sequences = batch->sequences,
                  .length = batch->length,
                  .rows = batch->sequences * batch->length};
}

double transformer_loss(transformer *net, const float *weights, const token_batch *batch) {
    pass p = pass_over(net, weights, batch);
    p.no_grad = true;
    return head_loss(net->context, &(head_loss_problem){.head = forward(&p, batch->inputs),
                                                        .targets = batch->targets,
                                                        .logits = net->logits});
}

double transformer_gradients(transformer *net, const float *weights, const token_batch *batch,
                             float weight, float *grads, bool accumulate) {
    pass p = pass_over(net, weights, batch);
    p.batch = batch, p.grads = grads, p.accumulate = accumulate,
    p.balance_weight = weight * batch->balance_weight;
    if (!accumulate) {
        net->report.balance = 0;
        memset(net->report.counts, 0,
               (size_t)(net->config.n_layer * net->config.n_expert) * sizeof(double));
    }
    const linear_problem head = forward(&p, batch->inputs);
    const double loss = head_loss(net->context, &(head_loss_problem){
                                                    .head = head,
                                                    .targets = batch->targets,
                                                    .logits = net->logits,
                                                    .gradient_weight = weight,
                                                    .dx = net->d_branch,
                                                    .dweight = grads + (head.weight - weights),
                                                    .accumulate = accumulate,
                                                });
    backward(&p, batch->inputs);
    return loss;
}

expert_report transformer_expert_report(const transformer *net) { return net->report; }

float *transformer_extend(transformer *net, const float *weights, const int32_t *tokens,
                          int64_t known, int64_t count) {
    const pass p = {.net = net,
                    .weights = weights,
                    .sequences = 1,
                    .length = count,
                    .known = known,
                    .rows = count};
    linear_problem head = forward(&p, tokens);
    head.x += (count - 1) * head.inputs;
    head.rows = 1;
    linear_forward(net->context, head, net->logits, overwrite());
    return net->logits;
}
