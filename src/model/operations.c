#include "model/operations.h"

/* Summed over all layers. */
static double query_key_pairs(const model_config *c, const token_batch *batch) {
    double pairs = 0;
    for (int64_t layer = 0; layer < c->n_layer; layer++) {
        const int64_t window = model_layer_options(c, layer).window;
        for (int64_t row = batch_first_new_row(batch); row < batch_rows(batch); row++)
            pairs += (double)min_i64(batch->positions[row] + 1, window ? window : INT64_MAX);
    }
    return pairs;
}

/* The adapters' weights that one token is multiplied by. */
static double active_adapter_weights(const model_config *c, const parameter_table *table) {
    int64_t count = 0;
    for (const model_parameter *p = table->items; p < table->items + table->count; p++)
        if (is_adapter(p))
            count += p->rows * p->cols * (p->stack > 1 ? c->n_active_expert : 1);
    return (double)count;
}

void operations_add(const model_config *c, const parameter_table *parameters,
                    const token_batch *batch, bool trains, operation_counts *sum) {
    const double d = (double)c->model_dim, layers = (double)c->n_layer,
                 rows = (double)(batch_rows(batch) - batch_first_new_row(batch)),
                 outputs = (double)batch_output_rows(batch),
                 last_queries = selective_splits(c->precision) ? outputs : rows,
                 hidden = (double)(max_i64(1, c->n_active_expert) * model_hidden_dim(c)),
                 before_attention = d * (double)model_qkv_dim(c),
                 after_attention =
                     d * ((double)model_q_dim(c) + (2 + c->family->is_gated) * hidden),
                 adapters = active_adapter_weights(c, parameters),
                 per_weight = !trains            ? 2
                              : c->lora.rank > 0 ? 4
                                                 : 6;
    sum->blocks += per_weight * (layers * rows * before_attention -
                                 (rows - last_queries) * d * (double)model_q_dim(c) +
                                 ((layers - 1) * rows + outputs) * after_attention);
    sum->head += (head_is_sampled(c) ? 2 : per_weight) * outputs * d * (double)c->vocab_size;
    sum->adapters += (trains ? 6 : 2) * rows * adapters;
    sum->attention += (trains ? 12 : 4) * (double)model_q_dim(c) * query_key_pairs(c, batch);
}
