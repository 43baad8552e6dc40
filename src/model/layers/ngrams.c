#include "model/layers/ngrams.h"

#include "base/random.h"
#include "ops/embedding_bag.h"
#include "threads/parallel.h"

/* Stored models depend on the hash. `token` has `earlier` tokens of its sequence before it. */
static void hash_token(const model_config *c, const int32_t *token, int64_t earlier,
                       int32_t *indices) {
    const uint64_t rows = (uint64_t)model_ngram_rows(c);
    uint64_t hash = random_mix((uint64_t)*token + 1);
    for (int64_t back = 1; back < c->ngram_order; back++) {
        if (back <= earlier)
            hash = random_bits(hash, (uint64_t)token[-back]);
        indices[back - 1] = back <= earlier ? (int32_t)(hash % rows) : NO_ROW;
    }
}

/* With a cache, the batch's tokens end the cached ones. */
static void hash_sequence(void *argument, int64_t sequence, orthic_context *worker) {
    (void)worker;
    const pass *p = argument;
    const int64_t row = p->batch->cu_seqlens[sequence], count = batch_length(p->batch, sequence),
                  start = p->cache ? p->cache->sequences[sequence].length - count : 0;
    const int32_t *tokens = p->cache ? kv_cache_tokens(p->cache, sequence) : p->batch->inputs + row;
    for (int64_t i = 0; i < count; i++)
        hash_token(&p->net->config, tokens + start + i, start + i,
                   p->net->ngram_indices + (row + i) * model_ngrams_per_token(&p->net->config));
}

static embedding_bag bag_of(const pass *p) {
    const model_config *c = &p->net->config;
    return (embedding_bag){.rows = p->rows,
                           .bag_size = model_ngrams_per_token(c),
                           .table_rows = model_ngram_rows(c),
                           .width = c->model_dim,
                           .indices = p->net->ngram_indices,
                           .scale = 1};
}

void ngrams_forward(const pass *p, float *stream) {
    const model_parameter *table = p->net->parameters->ngrams;
    if (!table)
        return;
    pass own = *p;
    const embedding_bag bag = bag_of(p);
    parallel_for(p->net->context, p->batch->sequences, hash_sequence, &own);
    embedding_bag_forward(p->net->context, &bag, weight_matrix(table), by_rows(stream, bag.width));
}

void ngrams_backward(const pass *p) {
    const model_parameter *table = p->net->parameters->ngrams;
    if (!grad_of(table))
        return;
    const embedding_bag bag = bag_of(p);
    embedding_bag_backward(p->net->context, &bag, by_rows(p->net->d_stream, bag.width),
                           table_gradient_of(table, p->backward.accumulate));
}
