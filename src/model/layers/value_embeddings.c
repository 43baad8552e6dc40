#include "model/layers/value_embeddings.h"

static embedding_bag lookup_of(const pass *p) {
    const model_config *c = &p->net->config;
    return (embedding_bag){.rows = p->rows,
                           .bag_size = 1,
                           .table_rows = c->vocab_size,
                           .width = model_kv_dim(c),
                           .indices = p->batch->inputs,
                           .scale = 1};
}

static matrix v_of(const pass *p, matrix qkv) {
    return submatrix(qkv, 0, model_q_dim(&p->net->config) + model_kv_dim(&p->net->config));
}

void value_embeddings_forward(const pass *p, int64_t layer) {
    const model_parameter *tables = p->net->parameters->value_embeddings;
    if (!tables)
        return;
    const embedding_bag lookup = lookup_of(p);
    embedding_bag_forward(p->net->context, &lookup,
                          submatrix(weight_matrix(tables), layer * lookup.table_rows, 0),
                          v_of(p, saved_of(p, layer)->qkv));
}

void value_embeddings_backward(const pass *p, int64_t layer) {
    const model_parameter *tables = p->net->parameters->value_embeddings;
    if (!grad_of(tables))
        return;
    const embedding_bag lookup = lookup_of(p);
    const int64_t first = layer * lookup.table_rows;
    embedding_bag_backward(
        p->net->context, &lookup, v_of(p, by_rows(p->net->work.d_qkv, qkv_stride(&p->net->config))),
        (table_gradient){.values = tables->grad + first * lookup.width,
                         .touched = tables->touched ? tables->touched + first : NULL,
                         .accumulate = p->backward.accumulate});
}
