#include "model/operations.h"

static double query_key_pairs(const token_batch *batch) {
    double pairs = 0;
    for (int64_t row = batch_first_new_row(batch); row < batch_rows(batch); row++)
        pairs += batch->positions[row] + 1;
    return pairs;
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
                 adapters = c->lora.rank > 0 ? (double)parameters->trainable_size : 0,
                 per_weight = !trains            ? 2
                              : c->lora.rank > 0 ? 4
                                                 : 6;
    sum->blocks += per_weight * (layers * rows * before_attention -
                                 (rows - last_queries) * d * (double)model_q_dim(c) +
                                 ((layers - 1) * rows + outputs) * after_attention);
    sum->head += (head_samples_dx(c->precision, c->lora.rank > 0) ? 2 : per_weight) * outputs * d *
                 (double)c->vocab_size;
    sum->adapters += (trains ? 6 : 2) * rows * adapters;
    sum->attention += (trains ? 12 : 4) * layers * (double)model_q_dim(c) * query_key_pairs(batch);
}
