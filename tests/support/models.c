#include "support/models.h"

#include "model/config_check.h"

model_config small_config(const model_family *family, int64_t layers) {
    return (model_config){.family = family,
                          .vocab_size = VOCAB,
                          .model_dim = WIDTH,
                          .n_layer = layers,
                          .n_head = 3,
                          .sequence_length = LENGTH};
}

model_config config_variant(int index) {
    const model_family *families[VARIANTS] = {&dion_family, &dion_family,        &llama_family,
                                              &gpt2_family, &gemma3_text_family, &olmoe_family};
    model_config c = small_config(families[index], 3);
    if (index == 1 || index == 5)
        c.ffn_dim = 50, c.n_expert = 2, c.n_active_expert = 2;
    if (index == 2)
        c.ffn_dim = 50, c.n_head = 6, c.n_kv_head = 2, c.mlp_bias = true;
    if (index == 3)
        c.max_positions = 75, c.tie_word_embeddings = true;
    if (index == 4) {
        c.ffn_dim = 50, c.n_kv_head = 1, c.head_dim = 18, c.query_pre_attn_scalar = 30;
        c.sliding_window = 40, c.window_pattern = (layer_pattern){"SL"}, c.rope_local_theta = 100;
    }
    return c;
}

parameter_table table_of(const model_config *config, parameter_filter *filter, void *user) {
    parameter_table table;
    assert_ok(model_config_check(config, &error));
    assert_ok(parameter_table_create(config, &table, &error));
    parameter_table_set_trainable(&table, filter, user);
    arena size = {0};
    parameter_table_lay_out(&table, &size);
    parameter_table_lay_out(&table, &(arena){.base = (char *)filled_floats(size.used / 4, NAN)});
    model_initialize(context, &table, INIT_DION, 3);
    return table;
}

static token_batch room_for(int64_t sequences, int64_t rows) {
    const int64_t bytes = rows * (int64_t)sizeof(int32_t);
    return (token_batch){.sequences = sequences,
                         .cu_seqlens = guarded_bytes((sequences + 1) * (int64_t)sizeof(int64_t)),
                         .inputs = guarded_bytes(bytes),
                         .positions = guarded_bytes(bytes),
                         .targets = guarded_bytes(bytes)};
}

token_batch packed_batch(const int64_t *lengths, int64_t sequences) {
    int64_t rows = 0;
    for (int64_t i = 0; i < sequences; i++)
        rows += lengths[i];
    const token_batch batch = room_for(sequences, rows);
    batch.cu_seqlens[0] = 0;
    for (int64_t i = 0, row = 0; i < sequences; batch.cu_seqlens[++i] = row)
        for (int32_t position = 0; position < lengths[i]; position++, row++) {
            batch.inputs[row] = (int32_t)((row + i) * (row + i) % VOCAB);
            batch.targets[row] = (int32_t)((row + i + 1) * (row + i + 1) % VOCAB);
            batch.positions[row] = position;
        }
    return batch;
}

token_batch equal_batch(void) {
    return packed_batch((int64_t[SEQUENCES]){LENGTH, LENGTH, LENGTH, LENGTH, LENGTH}, SEQUENCES);
}

token_batch batch_slice(const token_batch *batch, int64_t first, int64_t sequences) {
    const int64_t start = batch->cu_seqlens[first];
    const token_batch slice = {.sequences = sequences,
                               .cu_seqlens =
                                   guarded_bytes((sequences + 1) * (int64_t)sizeof(int64_t)),
                               .inputs = batch->inputs + start,
                               .positions = batch->positions + start,
                               .targets = batch->targets + start};
    for (int64_t i = 0; i <= sequences; i++)
        slice.cu_seqlens[i] = batch->cu_seqlens[first + i] - start;
    return slice;
}

transformer *transformer_for(orthic_context *on, const model_config *config,
                             const parameter_table *table, const token_batch *batch,
                             transformer_use use) {
    const transformer_request request = {.config = config,
                                         .use = use,
                                         .sequences = batch->sequences,
                                         .rows = batch_rows(batch),
                                         .selects_outputs = batch->output_rows != NULL};
    transformer *net;
    assert_ok(transformer_create(on, &request, table, &net, &error));
    return net;
}

double loss_of(transformer *net, const token_batch *batch) {
    const transformer_output output = transformer_forward_no_grad(net, batch);
    return cross_entropy_loss(&output, batch->targets);
}

double run_step(transformer *net, const token_batch *batch, float weight,
                backward_options options) {
    const transformer_output output = transformer_forward(net, batch);
    const double loss =
        cross_entropy_gradients(&output, batch->targets, weight, options.accumulate);
    transformer_backward(net, batch, &options);
    return loss;
}

float *gradients_of(orthic_context *on, const model_config *config, const parameter_table *table,
                    const token_batch *batch, transformer_use use) {
    for (int64_t i = 0; i < table->trainable_size; i++)
        table->grads[i] = NAN;
    transformer *net = transformer_for(on, config, table, batch, use);
    run_step(net, batch, 0.01f, (backward_options){0});
    transformer_destroy(net);
    return copied_floats(table->grads, table->trainable_size);
}

/* Bounds on the relative distance of a whole model's gradient from that in float32. */
static double noise_of(precision_kind precision) {
    switch (precision) {
    case PRECISION_FP32: return 0;
    case PRECISION_BF16: return 0.02;
    case PRECISION_INT16: return 0.0005;
    default: return is_float8(precision) ? 0.12 : 0.05;
    }
}

void assert_only_rounding_differs(const parameter_table *table, precision_kind precision,
                                  const float *got, const float *exact) {
    const double noise = noise_of(precision);
    assert_near(relative_distance(got, exact, table->trainable_size), 0.51 * noise, 0.49 * noise);
    for (int64_t i = 0; i < table->tensor_count; i++) {
        const model_tensor t = model_tensor_at(table, i);
        const int64_t count = t.rows * t.cols;
        /* The softmax ignores a bias on unrotated keys, so its gradient is nothing but noise. */
        if (!t.parameter->is_trainable ||
            (t.module == MODULE_K && t.parameter->kind == PARAMETER_BIAS))
            continue;
        double along = 0, squares = 0;
        for (int64_t j = t.offset; j < t.offset + count; j++)
            along += (double)got[j] * exact[j], squares += (double)exact[j] * exact[j];
        if (!(fabs(along / squares - 1) <= noise * (0.4 + 8 / sqrt((double)count))))
            fail_msg("in precision %d, the gradient of %s is %g times as long", precision, t.name,
                     along / squares);
    }
}
