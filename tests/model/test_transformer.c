#include <stdio.h>
#include <string.h>

#include "files/safetensors.h"
#include "support/models.h"

static void *read_entry(const safetensors_file *file, const char *prefix, const char *name) {
    char whole[128];
    snprintf(whole, sizeof whole, "%s%s", prefix, name);
    safetensors_entry entry;
    assert_ok(safetensors_find(file, whole, &entry, &error));
    void *values = guarded_bytes(entry.bytes);
    assert_ok(safetensors_read(file, &entry, values, &error));
    return values;
}

KERNEL_TEST(loss_and_gradients_match_dion) {
    const model_config config = {.family = &dion_family,
                                 .vocab_size = 64,
                                 .model_dim = 16,
                                 .n_layer = 2,
                                 .n_head = 2,
                                 .sequence_length = 9};
    safetensors_file file;
    assert_ok(safetensors_open(SOURCE_FOLDER "/tests/data/gpt.safetensors", &file, &error));
    parameter_table table = table_of(&config, NULL, NULL);
    for (int64_t i = 0; i < table.tensor_count; i++) {
        const model_tensor t = model_tensor_at(&table, i);
        memcpy(tensor_values(&t), read_entry(&file, "", t.name),
               (size_t)(t.rows * t.cols) * sizeof(float));
    }
    const int32_t *tokens = read_entry(&file, "", "tokens");
    const token_batch batch = packed_batch((int64_t[]){9, 9}, 2);
    for (int64_t i = 0; i < 18; i++)
        batch.inputs[i] = tokens[i + i / 9], batch.targets[i] = tokens[i + i / 9 + 1];
    transformer *net = transformer_for(context, &config, &table, &batch, USE_TRAINING);
    const double loss = run_step(net, &batch, 1.0f / 18, (backward_options){0});
    assert_near(loss / 18, *(float *)read_entry(&file, "", "loss"), 1e-6);
    assert_true(loss_of(net, &batch) == loss);
    for (int64_t i = 0; i < table.tensor_count; i++) {
        const model_tensor t = model_tensor_at(&table, i);
        assert_close(table.grads + t.offset,
                     widened(read_entry(&file, "grad.", t.name), t.rows * t.cols), t.rows * t.cols,
                     1e-5);
    }
    transformer_destroy(net);
    parameter_table_destroy(&table);
    safetensors_close(&file);
}

KERNEL_TEST(threads_keep_the_bits_and_accumulation_the_values) {
    const model_config config = small_config(&dion_family, 2);
    parameter_table table = table_of(&config, NULL, NULL);
    const token_batch batch = equal_batch(), two = batch_slice(&batch, 0, 2);
    const int64_t count = table.trainable_size;
    const float *whole = gradients_of(context, &config, &table, &batch, USE_TRAINING);
    assert_same_bits(whole, gradients_of(single, &config, &table, &batch, USE_TRAINING), count);
    transformer *net = transformer_for(context, &config, &table, &two, USE_TRAINING);
    for (int64_t done = 0; done < SEQUENCES; done += 2) {
        const token_batch part = batch_slice(&batch, done, min_i64(2, SEQUENCES - done));
        run_step(net, &part, 0.01f, (backward_options){.accumulate = done > 0});
    }
    assert_close(table.grads, widened(whole, count), count, 2e-6);
    transformer_destroy(net);
    parameter_table_destroy(&table);
}

/* Moves each tensor along its gradient, both ways, by what should change the loss by 0.5. */
static void assert_gradient_is_slope(transformer *net, const parameter_table *table,
                                     const token_batch *batch) {
    run_step(net, batch, 1, (backward_options){0});
    for (int64_t i = 0; i < table->tensor_count; i++) {
        const model_tensor t = model_tensor_at(table, i);
        const int64_t count = t.rows * t.cols;
        float *values = tensor_values(&t);
        const float *grad = table->grads + t.offset, *before = copied_floats(values, count);
        double squares = 0, losses[2];
        for (int64_t j = 0; j < count; j++)
            squares += (double)grad[j] * grad[j];
        for (int side = 0; side < 2; side++) {
            for (int64_t j = 0; j < count; j++)
                values[j] = before[j] + (float)((side - 0.5) * grad[j] / squares);
            losses[side] = loss_of(net, batch);
        }
        memcpy(values, before, (size_t)count * sizeof *values);
        assert_near(losses[1] - losses[0], 1, 2e-3);
    }
}

TEST(with_layer_norm_the_gradient_is_the_slope_of_another_loss) {
    model_config config = small_config(&dion_family, 2);
    config.norm = NORM_LAYER;
    const token_batch batch = equal_batch();
    parameter_table table = table_of(&config, NULL, NULL);
    transformer *net = transformer_for(context, &config, &table, &batch, USE_TRAINING);
    assert_gradient_is_slope(net, &table, &batch);
    const double loss = loss_of(net, &batch);
    for (int64_t i = 0; i < config.vocab_size * config.model_dim; i++)
        values_of(table.embedding)[i] += 3; /* only LayerNorm is blind to this shift */
    assert_near(loss_of(net, &batch), loss, 1e-5 * loss);
    transformer_destroy(net);
    parameter_table_destroy(&table);
}

static void assert_same_one_by_one(const model_config *config, const token_batch *batch) {
    parameter_table table = table_of(config, NULL, NULL);
    transformer *net = transformer_for(context, config, &table, batch, USE_TRAINING);
    backward_options options = {.balance_weight = 0.01f};
    const double loss = run_step(net, batch, 0.01f, options),
                 balance = transformer_expert_report(net).balance,
                 *whole = widened(table.grads, table.trainable_size);
    double sum = 0;
    transformer_clear_expert_report(net);
    for (int64_t i = 0; i < batch->sequences; i++) {
        const token_batch one = batch_slice(batch, i, 1);
        if (batch_rows(&one) == 0)
            continue;
        sum += run_step(net, &one, 0.01f, options);
        options.accumulate = true;
    }
    assert_near(sum, loss, 1e-6 * loss);
    assert_close(table.grads, whole, table.trainable_size, 5e-6);
    assert_true((balance > 0) == (config->n_expert > 0));
    assert_near(transformer_expert_report(net).balance, balance, 1e-6 * balance);
    transformer_destroy(net);
    parameter_table_destroy(&table);
}

static model_config sparse_mixture(void) {
    model_config config = small_config(&dion_family, 2);
    config.ffn_dim = 50, config.n_expert = 7, config.n_active_expert = 3;
    return config;
}

TEST(a_packed_batch_gives_the_loss_and_the_gradients_of_its_sequences_one_by_one) {
    static const int64_t lengths[] = {0, 33, 1, LENGTH, 0, 0, 64, 2, 17, 0};
    const token_batch ragged = packed_batch(lengths, COUNT_OF(lengths)), equal = equal_batch();
    ragged.targets[5] = ragged.targets[33] = -1;
    for (int i = 0; i <= VARIANTS; i++) {
        const model_config config = i < VARIANTS ? config_variant(i) : sparse_mixture();
        if (config.family->pools_balance) /* its sequences meet in that loss */
            continue;
        assert_same_one_by_one(&config, &ragged);
        assert_same_one_by_one(&config, &equal);
    }
}

TEST(rotary_positions_count_only_by_their_differences_but_learned_ones_as_they_are) {
    for (int i = 0; i < VARIANTS; i++) {
        const model_config config = config_variant(i);
        parameter_table table = table_of(&config, NULL, NULL);
        const token_batch batch = packed_batch((int64_t[]){20}, 1);
        transformer *net = transformer_for(context, &config, &table, &batch, USE_EVALUATION);
        const double loss = loss_of(net, &batch);
        for (int32_t row = 0; row < 20; row++)
            batch.positions[row] = row + 50;
        assert_true((fabs(loss_of(net, &batch) - loss) > 1e-5 * loss) ==
                    config.family->has_learned_positions);
        for (int32_t row = 0; row < 20; row++)
            batch.positions[row] = 3 * row;
        assert_true(fabs(loss_of(net, &batch) - loss) > 1e-5 * loss);
        transformer_destroy(net);
        parameter_table_destroy(&table);
    }
}

static const float *last_hidden(transformer *net, const token_batch *batch) {
    const transformer_output output = transformer_forward_no_grad(net, batch);
    return copied_floats(matrix_element(&output.hidden, output.rows - 1, 0), WIDTH);
}

TEST(two_layers_with_windows_of_six_reach_ten_tokens_back) {
    model_config config = small_config(&mistral_family, 2);
    config.sliding_window = 6, config.ffn_dim = 50;
    parameter_table table = table_of(&config, NULL, NULL);
    const token_batch batch = equal_batch();
    transformer *net = transformer_for(context, &config, &table, &batch, USE_TRAINING);
    const float *before = last_hidden(net, &batch);
    int32_t *farthest = batch.inputs + batch_rows(&batch) - 1 - 10;
    farthest[-1] = (farthest[-1] + 1) % VOCAB;
    assert_same_bits(last_hidden(net, &batch), before, WIDTH);
    farthest[0] = (farthest[0] + 1) % VOCAB;
    assert_true(last_hidden(net, &batch)[0] != before[0]);
    assert_gradient_is_slope(net, &table, &batch);
    transformer_destroy(net);
    parameter_table_destroy(&table);
}

static const double *logits_of_row(const transformer_output *output, int64_t row) {
    const float *head = values_of(output->head.weight),
                *hidden =
                    as_floats(matrix_element(&output->hidden, row, 0), WIDTH, output->hidden.dtype);
    double *logits = zero_doubles(VOCAB);
    for (int64_t i = 0; i < (int64_t)VOCAB * WIDTH; i++)
        logits[i / WIDTH] += head[i] * (double)hidden[i % WIDTH];
    return logits;
}

/* The next counts[s] tokens of each sequence, after those that the cache has. */
static token_batch next_tokens(const token_batch *all, const kv_cache *cache,
                               const int64_t *counts) {
    const token_batch next = packed_batch(counts, all->sequences);
    for (int64_t s = 0, row = 0; s < all->sequences; s++)
        for (int64_t i = cache->sequences[s].length; row < next.cu_seqlens[s + 1]; i++, row++)
            next.inputs[row] = all->inputs[all->cu_seqlens[s] + i],
            next.positions[row] = (int32_t)i;
    return next;
}

static void assert_cache_gives_whole_pass(model_config config, orthic_dtype dtype) {
    static const int64_t lengths[] = {LENGTH, 9, LENGTH},
                         steps[][3] = {{30, 1, 0}, {1, 1, 66}, {1, 1, 1}, {2, 0, 1}, {36, 6, 2}};
    parameter_table table = table_of(&config, NULL, NULL);
    const token_batch all = packed_batch(lengths, 3);
    transformer *plain = transformer_for(context, &config, &table, &all, USE_EVALUATION),
                *decoder = transformer_for(context, &config, &table, &all, USE_DECODING);
    const transformer_output whole = transformer_forward_no_grad(plain, &all);
    kv_cache cache = kv_cache_for(&config, dtype);
    assert_ok(kv_cache_resize(&cache, 3, &error));
    for (int step = 0; step < COUNT_OF(steps); step++) {
        const token_batch next = next_tokens(&all, &cache, steps[step]);
        int32_t rows[3], count = 0;
        for (int64_t s = 0; s < 3; s++)
            if (steps[step][s] > 0)
                rows[count++] = (int32_t)next.cu_seqlens[s + 1] - 1;
        assert_ok(kv_cache_reserve(&cache, &next, &error));
        const float *logits = transformer_decode(decoder, &cache, &next, rows, count);
        for (int64_t s = 0; s < 3; logits += steps[step][s++] > 0 ? VOCAB : 0)
            if (steps[step][s] > 0)
                assert_close(
                    logits,
                    logits_of_row(&whole, all.cu_seqlens[s] + cache.sequences[s].length - 1), VOCAB,
                    dtype == ORTHIC_FLOAT32 ? 1e-5 : 3e-3);
    }
    for (int64_t s = 0; s < 3; s++)
        assert_int_equal(cache.sequences[s].length, lengths[s]);
    kv_cache_free(&cache);
    transformer_destroy(plain);
    transformer_destroy(decoder);
    parameter_table_destroy(&table);
    release_arrays();
}

KERNEL_TEST(the_cache_gives_several_sequences_the_logits_of_a_whole_pass) {
    for (int i = 0; i <= VARIANTS; i++) {
        const model_config config = i < VARIANTS ? config_variant(i) : sparse_mixture();
        assert_cache_gives_whole_pass(config, ORTHIC_FLOAT32);
    }
    assert_cache_gives_whole_pass(config_variant(4), ORTHIC_FLOAT16);
}

TEST(each_precision_is_near_float32_and_keeps_its_bits_on_other_threads_and_with_recomputing) {
    for (int i = 0; i < VARIANTS; i++) {
        model_config config = config_variant(i);
        parameter_table table = table_of(&config, NULL, NULL);
        const token_batch batch = equal_batch();
        const int64_t count = table.trainable_size;
        const float *exact = gradients_of(context, &config, &table, &batch, USE_TRAINING);
        for (; config.precision < PRECISION_COUNT; config.precision++) {
            const float *got = gradients_of(context, &config, &table, &batch, USE_TRAINING);
            assert_same_bits(got, gradients_of(single, &config, &table, &batch, USE_RECOMPUTE),
                             count);
            assert_only_rounding_differs(&table, config.precision, got, exact);
        }
        parameter_table_destroy(&table);
        release_arrays();
    }
}

TEST(a_validation_leaves_out_the_noise_of_int8) {
    model_config config = config_variant(0);
    config.precision = PRECISION_INT8;
    parameter_table table = table_of(&config, NULL, NULL);
    const token_batch batch = equal_batch();
    const transformer_request request = {.config = &config,
                                         .use = USE_TRAINING,
                                         .sequences = batch.sequences,
                                         .rows = batch_rows(&batch)};
    transformer *net;
    assert_ok(transformer_create(context, &request, &table, &net, &error));
    const int64_t count = request.rows * config.model_dim;
    transformer_output output = transformer_forward(net, &batch);
    const float *trained = as_floats(output.hidden.data, count, ORTHIC_BFLOAT16);
    output = transformer_forward_no_grad(net, &batch);
    const float *validated = as_floats(output.hidden.data, count, ORTHIC_BFLOAT16);
    assert_int_equal(output.head_precision, PRECISION_FP32);
    transformer_destroy(net);
    config.precision = PRECISION_FP32;
    assert_ok(transformer_create(context, &request, &table, &net, &error));
    const float *exact = transformer_forward_no_grad(net, &batch).hidden.data;
    assert_true(relative_distance(validated, exact, count) <
                0.7 * relative_distance(trained, exact, count));
    transformer_destroy(net);
    parameter_table_destroy(&table);
}

TEST(bfloat16_and_recomputing_save_memory_at_shape_m) {
    model_config config = {.family = &dion_family,
                           .vocab_size = 256,
                           .model_dim = 384,
                           .n_layer = 6,
                           .n_head = 6,
                           .sequence_length = 256};
    transformer_request request = {
        .config = &config, .use = USE_TRAINING, .sequences = 8, .rows = 2048};
    const int64_t whole = transformer_bytes(&request, 2);
    request.use = USE_RECOMPUTE;
    assert_true(transformer_bytes(&request, 2) < whole / 3);
    request.use = USE_TRAINING, config.precision = PRECISION_BF16;
    assert_true(transformer_bytes(&request, 2) < whole * 3 / 5);
}
