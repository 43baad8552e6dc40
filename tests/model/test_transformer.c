#include <math.h>
#include <stdio.h>
#include <string.h>

#include "files/safetensors.h"
#include "model/transformer.h"
#include "support/arrays.h"

static void *read_entry(const safetensors_file *file, const char *prefix, const char *name) {
    char whole[128];
    snprintf(whole, sizeof whole, "%s%s", prefix, name);
    safetensors_entry entry;
    assert_ok(safetensors_find(file, whole, &entry, &error));
    void *values = guarded_bytes(entry.bytes);
    assert_ok(safetensors_read(file, &entry, values, &error));
    return values;
}

static token_batch batch_of(const int32_t *tokens, int64_t sequences, int64_t length) {
    const int64_t bytes = sequences * length * (int64_t)sizeof(int32_t);
    token_batch batch = {sequences, length, guarded_bytes(bytes), guarded_bytes(bytes)};
    for (int64_t i = 0; i < sequences * length; i++)
        batch.inputs[i] = tokens[i + i / length], batch.targets[i] = tokens[i + i / length + 1];
    return batch;
}

static transformer *create(orthic_context *on, const model_config *config, int64_t batch,
                           transformer_use use) {
    transformer *net;
    assert_ok(transformer_create(on, config, batch, use, &net, &error));
    return net;
}

KERNEL_TEST(loss_and_gradients_match_dion) {
    const model_config config = {64, 16, 2, 2, 9};
    safetensors_file file;
    assert_ok(safetensors_open(SOURCE_FOLDER "/tests/data/gpt.safetensors", &file, &error));
    float *weights = filled_floats(model_parameter_count(&config), NAN),
          *grads = filled_floats(model_parameter_count(&config), NAN);
    for (int64_t i = 0; i < model_tensor_count(&config); i++) {
        const model_tensor t = model_tensor_at(&config, i);
        memcpy(weights + t.offset, read_entry(&file, "", t.name),
               (size_t)(t.rows * t.cols) * sizeof(float));
    }
    const token_batch batch = batch_of(read_entry(&file, "", "tokens"), 2, 9);
    transformer *net = create(context, &config, 2, KEEP_FOR_BACKWARD);
    const double loss = transformer_gradients(net, weights, &batch, 1.0f / 18, grads, false);
    assert_near(loss / 18, *(float *)read_entry(&file, "", "loss"), 1e-6);
    assert_true(transformer_loss(net, weights, &batch) == loss);
    for (int64_t i = 0; i < model_tensor_count(&config); i++) {
        const model_tensor t = model_tensor_at(&config, i);
        assert_close(grads + t.offset, widened(read_entry(&file, "grad.", t.name), t.rows * t.cols),
                     t.rows * t.cols, 1e-5);
    }
    transformer_destroy(net);
    safetensors_close(&file);
}

static const model_config ragged = {101, 60, 2, 3, 70};
enum { SEQUENCES = 5 };

static float *ragged_weights(void) {
    float *weights = filled_floats(model_parameter_count(&ragged), NAN);
    model_initialize(context, &ragged, INIT_DION, 3, weights);
    return weights;
}

static token_batch ragged_batch(void) {
    int32_t tokens[SEQUENCES * 71];
    for (int i = 0; i < COUNT_OF(tokens); i++)
        tokens[i] = i * i % 101;
    return batch_of(tokens, SEQUENCES, 70);
}

static float *gradients(orthic_context *on, const float *weights, int64_t at_once) {
    float *grads = filled_floats(model_parameter_count(&ragged), NAN);
    transformer *net = create(on, &ragged, at_once, KEEP_FOR_BACKWARD);
    const token_batch all = ragged_batch();
    for (int64_t done = 0; done < SEQUENCES; done += at_once) {
        const token_batch part = {min_i64(at_once, SEQUENCES - done), 70, all.inputs + done * 70,
                                  all.targets + done * 70};
        transformer_gradients(net, weights, &part, 0.01f, grads, done > 0);
    }
    transformer_destroy(net);
    return grads;
}

KERNEL_TEST(threads_keep_the_bits_and_accumulation_the_values) {
    const int64_t count = model_parameter_count(&ragged);
    const float *weights = ragged_weights(), *whole = gradients(context, weights, SEQUENCES);
    assert_same_bits(whole, gradients(single, weights, SEQUENCES), count);
    assert_close(gradients(context, weights, 2), widened(whole, count), count, 2e-6);
}

TEST(with_layer_norm_the_gradient_is_the_slope_of_another_loss) {
    model_config config = ragged;
    config.norm = NORM_LAYER;
    const int64_t count = model_parameter_count(&config);
    const token_batch batch = ragged_batch();
    float *weights = ragged_weights(), *grads = filled_floats(count, NAN);
    transformer *net = create(context, &config, SEQUENCES, KEEP_FOR_BACKWARD);
    const double loss = transformer_gradients(net, weights, &batch, 1, grads, false);
    for (int64_t i = 0; i < model_tensor_count(&config); i++) {
        const model_tensor t = model_tensor_at(&config, i);
        double squares = 0, losses[2];
        for (int64_t j = t.offset; j < t.offset + t.rows * t.cols; j++)
            squares += (double)grads[j] * grads[j];
        for (int side = 0; side < 2; side++) { /* steps that should change the loss by 0.5 */
            float *moved = copied_floats(weights, count);
            for (int64_t j = t.offset; j < t.offset + t.rows * t.cols; j++)
                moved[j] += (float)((side - 0.5) * grads[j] / squares);
            losses[side] = transformer_loss(net, moved, &batch);
        }
        assert_near(losses[1] - losses[0], 1, 2e-3);
    }
    for (int64_t i = 0; i < config.vocab_size * config.model_dim; i++)
        weights[i] += 3; /* only LayerNorm is blind to this shift of the embedding */
    assert_near(transformer_loss(net, weights, &batch), loss, 1e-5 * loss);
    transformer_destroy(net);
}

TEST(a_mixture_gives_the_same_gradient_in_parts_and_the_same_logits_from_the_cache) {
    const model_config config = {
        101, 60, 2, 3, 70, .ffn_dim = 50, .n_expert = 7, .n_active_expert = 3};
    const int64_t count = model_parameter_count(&config);
    float *weights = filled_floats(count, NAN), *whole = filled_floats(count, NAN),
          *parts = filled_floats(count, NAN);
    model_initialize(context, &config, INIT_DION, 3, weights);
    token_batch batch = ragged_batch();
    batch.balance_weight = 1;
    transformer *net = create(context, &config, SEQUENCES, KEEP_FOR_BACKWARD),
                *cached = create(context, &config, 1, KEEP_CACHE);
    transformer_gradients(net, weights, &batch, 0.01f, whole, false);
    const double balance = transformer_expert_report(net).balance;
    for (int64_t i = 0; i < SEQUENCES; i++)
        transformer_gradients(
            net, weights, &(token_batch){1, 70, batch.inputs + 70 * i, batch.targets + 70 * i, 1},
            0.01f, parts, i > 0);
    assert_close(parts, widened(whole, count), count, 5e-6);
    assert_near(transformer_expert_report(net).balance, balance, 1e-6 * balance);

    const double *at_once = widened(transformer_extend(cached, weights, batch.inputs, 0, 20), 101);
    transformer_extend(cached, weights, batch.inputs, 0, 19);
    assert_close(transformer_extend(cached, weights, batch.inputs + 19, 19, 1), at_once, 101, 1e-5);
    transformer_destroy(net);
    transformer_destroy(cached);
}

KERNEL_TEST(the_cache_gives_the_logits_of_a_whole_pass) {
    const float *weights = ragged_weights();
    const int32_t *tokens = ragged_batch().inputs;
    transformer *cached = create(context, &ragged, 1, KEEP_CACHE),
                *fresh = create(context, &ragged, 1, KEEP_CACHE);
    for (int64_t known = 0, count = 30; known < 70; known += count, count = known % 3 + 1) {
        count = min_i64(count, 70 - known);
        assert_close(transformer_extend(cached, weights, tokens + known, known, count),
                     widened(transformer_extend(fresh, weights, tokens, 0, known + count), 101),
                     101, 1e-5);
    }
    transformer_destroy(cached);
    transformer_destroy(fresh);
}

TEST(first_weights_have_the_deviations_of_dion) {
    const float *weights = ragged_weights();
    for (int64_t i = 0; i < model_tensor_count(&ragged); i++) {
        const model_tensor t = model_tensor_at(&ragged, i);
        double variance = 0;
        for (int64_t j = 0; j < t.rows * t.cols; j++)
            variance += pow(weights[t.offset + j], 2) / (double)(t.rows * t.cols);
        const double expected = i == 0 ? 1 : t.cols == 240 ? 0.25 / 240 : 1.0 / 60;
        assert_near(variance, expected, 0.1 * expected);
    }
    assert_int_equal(model_parameter_count(&(model_config){50304, 768, 12, 6, 1024}), 162201600);
}

static float *gradients_in(orthic_context *on, const model_config *config, const float *weights,
                           transformer_use use) {
    const token_batch batch = ragged_batch();
    float *grads = filled_floats(model_parameter_count(config), NAN);
    transformer *net = create(on, config, SEQUENCES, use);
    transformer_gradients(net, weights, &batch, 0.01f, grads, false);
    transformer_destroy(net);
    return grads;
}

TEST(each_precision_is_near_float32_and_keeps_its_bits_on_other_threads_and_with_recomputing) {
    static const model_config configs[] = {
        {101, 60, 3, 3, 70},
        {101, 60, 3, 3, 70, .ffn_dim = 50, .n_expert = 2, .n_active_expert = 2},
        {101, 60, 3, 6, 70, .ffn_dim = 50, .arch = ARCH_LLAMA, .n_kv_head = 2, .mlp_bias = true},
        {101, 60, 3, 3, 70, .arch = ARCH_GPT2, .max_positions = 75, .tie_word_embeddings = true}};
    static const double bounds[PRECISION_COUNT] = {0, 0.02, 0.005, 0.35, 0.35, 0.35};
    for (int i = 0; i < COUNT_OF(configs); i++) {
        model_config config = configs[i];
        const int64_t count = model_parameter_count(&config);
        float *weights = filled_floats(count, NAN);
        model_initialize(context, &config, INIT_DION, 3, weights);
        const float *exact = gradients_in(context, &config, weights, KEEP_FOR_BACKWARD);
        for (; config.precision < PRECISION_COUNT; config.precision++) {
            const float *got = gradients_in(context, &config, weights, KEEP_FOR_BACKWARD);
            assert_same_bits(got, gradients_in(single, &config, weights, KEEP_INPUTS), count);
            double squares[2] = {0};
            for (int64_t j = 0; j < count; j++)
                squares[0] += pow(got[j] - exact[j], 2), squares[1] += pow(exact[j], 2);
            const double bound = bounds[config.precision];
            assert_near(sqrt(squares[0] / squares[1]), 0.53 * bound, 0.47 * bound);
        }
        release_arrays();
    }
}

TEST(bfloat16_and_recomputing_save_memory_at_shape_m) {
    model_config config = {256, 384, 6, 6, 256};
    const int64_t whole = transformer_bytes(&config, 8, KEEP_FOR_BACKWARD, 2);
    assert_true(transformer_bytes(&config, 8, KEEP_INPUTS, 2) < whole / 3);
    config.precision = PRECISION_BF16;
    assert_true(transformer_bytes(&config, 8, KEEP_FOR_BACKWARD, 2) < whole * 3 / 5);
}
