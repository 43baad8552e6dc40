/* Models with low-rank adapters. */
#include <stdio.h>
#include <string.h>

#include "model/config_check.h"
#include "model/packed_weights.h"
#include "support/models.h"

enum { RANK = 3 };
#define SCALE 2.0
#define ALL_TARGETS (~0U)

static model_config adapted_variant(int index, unsigned targets) {
    model_config config = config_variant(index);
    config.n_layer = 2;
    config.lora = (lora_config){.rank = RANK, .alpha = SCALE * RANK, .targets = targets};
    return config;
}

static bool only_adapters(const model_parameter *p, void *user) {
    (void)user;
    return is_adapter(p);
}

/* As after some training: B is not zero, and no gain is 1. */
static parameter_table trained_table(const model_config *config, parameter_filter *filter) {
    const parameter_table table = table_of(config, filter, NULL);
    for (const model_parameter *p = table.items; p < table.items + table.count; p++)
        for (int64_t i = 0;
             (p->kind == PARAMETER_LORA_B || p->role == ROLE_VECTOR) && i < parameter_size(p); i++)
            values_of(p)[i] += 0.2f * sinf((float)(i * i + p->first_tensor));
    return table;
}

static model_tensor tensor_named(const parameter_table *table, const char *name) {
    for (int64_t i = 0; i < table->tensor_count; i++)
        if (strcmp(model_tensor_at(table, i).name, name) == 0)
            return model_tensor_at(table, i);
    return (model_tensor){0};
}

/* The tensor of the same module as `of`, which has that kind. */
static model_tensor sibling(const parameter_table *table, const model_tensor *of,
                            parameter_kind kind) {
    char name[sizeof of->name + 16];
    snprintf(name, sizeof name, "%.*s%s",
             (int)(strlen(of->name) - strlen(parameter_suffix(of->parameter->kind))), of->name,
             parameter_suffix(kind));
    const model_tensor found = tensor_named(table, name);
    assert_non_null(found.parameter);
    return found;
}

/* The plain model whose weights are W + SCALE B A. */
static parameter_table merged_table(const model_config *plain, const parameter_table *adapted) {
    const parameter_table merged = table_of(plain, NULL, NULL);
    for (int64_t i = 0; i < adapted->tensor_count; i++) {
        const model_tensor t = model_tensor_at(adapted, i);
        if (!is_adapter(t.parameter)) {
            const model_tensor same = tensor_named(&merged, t.name);
            memcpy(tensor_values(&same), tensor_values(&t),
                   (size_t)(t.rows * t.cols) * sizeof(float));
        } else if (t.parameter->kind == PARAMETER_LORA_B) {
            const model_tensor a = sibling(adapted, &t, PARAMETER_LORA_A),
                               w = sibling(&merged, &t, PARAMETER_WEIGHT);
            for (int64_t j = 0; j < t.rows * a.cols; j++)
                for (int64_t r = 0; r < RANK; r++)
                    tensor_values(&w)[j] +=
                        (float)(SCALE * tensor_values(&t)[j / a.cols * RANK + r] *
                                tensor_values(&a)[r * a.cols + j % a.cols]);
        }
    }
    return merged;
}

/* dA = SCALE B' dW and dB = SCALE dW A', with the merged model's dW. */
static void assert_chain_rule(const parameter_table *adapted, const parameter_table *merged,
                              const model_tensor *b) {
    const model_tensor a = sibling(adapted, b, PARAMETER_LORA_A);
    const float *dw = merged->grads + sibling(merged, b, PARAMETER_WEIGHT).offset;
    double *da = zero_doubles(RANK * a.cols), *db = zero_doubles(b->rows * RANK);
    for (int64_t j = 0; j < b->rows * a.cols; j++)
        for (int64_t r = 0; r < RANK; r++) {
            const int64_t in_a = r * a.cols + j % a.cols, in_b = j / a.cols * RANK + r;
            da[in_a] += SCALE * dw[j] * tensor_values(b)[in_b];
            db[in_b] += SCALE * dw[j] * tensor_values(&a)[in_a];
        }
    assert_close(adapted->grads + a.offset, da, RANK * a.cols, 3e-5);
    assert_close(adapted->grads + b->offset, db, b->rows * RANK, 3e-5);
}

static void assert_same_as_merged(const model_config *config, const token_batch *batch) {
    model_config plain = *config;
    plain.lora = (lora_config){0};
    parameter_table adapted = trained_table(config, only_adapters),
                    merged = merged_table(&plain, &adapted);
    transformer *nets[] = {transformer_for(context, config, &adapted, batch, USE_TRAINING),
                           transformer_for(context, &plain, &merged, batch, USE_TRAINING)};
    const double loss = run_step(nets[1], batch, 1, (backward_options){0});
    assert_near(loss_of(nets[0], batch), loss, 1e-6 * loss);
    assert_near(run_step(nets[0], batch, 1, (backward_options){0}), loss, 1e-6 * loss);
    assert_true(adapted.trainable_size > 0);
    assert_int_equal(adapted.trainable_size, model_parameter_count(config) - merged.trainable_size);
    for (int64_t i = 0; i < adapted.tensor_count; i++) {
        const model_tensor t = model_tensor_at(&adapted, i);
        if (t.parameter->kind == PARAMETER_LORA_B)
            assert_chain_rule(&adapted, &merged, &t);
    }
    transformer_destroy(nets[0]);
    transformer_destroy(nets[1]);
    parameter_table_destroy(&adapted);
    parameter_table_destroy(&merged);
    release_arrays();
}

TEST(any_targets_give_the_loss_and_the_gradients_of_the_merged_model) {
    static const unsigned targets[] = {ALL_TARGETS, 1U << MODULE_Q | 1U << MODULE_V,
                                       1U << MODULE_K | 1U << MODULE_UP | 1U << MODULE_EXPERT_UP,
                                       1U << MODULE_GATE | 1U << MODULE_ROUTER |
                                           1U << MODULE_ATTENTION_OUT,
                                       1U << MODULE_DOWN | 1U << MODULE_EXPERT_DOWN};
    for (int i = 0; i < VARIANTS * COUNT_OF(targets); i++) {
        const model_config config = adapted_variant(i % VARIANTS, targets[i / VARIANTS]);
        const token_batch batch = packed_batch((int64_t[]){LENGTH, 9}, 2);
        assert_same_as_merged(&config, &batch);
    }
}

/* Only a large workspace shares memory. */
TEST(the_adapters_scratch_outlasts_the_buffers_that_it_shares_memory_with) {
    int64_t lengths[260];
    for (int i = 0; i < COUNT_OF(lengths); i++)
        lengths[i] = LENGTH;
    for (int i = 0; i < VARIANTS; i++) {
        const model_config config = adapted_variant(i, ALL_TARGETS);
        const token_batch batch = packed_batch(lengths, COUNT_OF(lengths));
        assert_same_as_merged(&config, &batch);
    }
}

TEST(new_adapters_have_the_names_shapes_and_first_weights_of_peft) {
    model_config config = adapted_variant(2, 1U << MODULE_K);
    config.lora.rank = 40;
    parameter_table table = table_of(&config, only_adapters, NULL);
    const model_tensor a = tensor_named(&table, "model.layers.1.self_attn.k_proj.lora_A.weight"),
                       b = tensor_named(&table, "model.layers.1.self_attn.k_proj.lora_B.weight");
    assert_true(a.rows == 40 && a.cols == WIDTH && b.rows == model_kv_dim(&config) && b.cols == 40);
    assert_int_equal(table.trainable_size, 2 * 40 * (WIDTH + b.rows));
    double squares = 0;
    for (int64_t i = 0; i < a.rows * a.cols; i++)
        squares += pow(tensor_values(&a)[i], 2);
    assert_near(squares / 40, 1 / 3.0, 0.03);
    assert_same_bits(tensor_values(&b), filled_floats(b.rows * b.cols, 0), b.rows * b.cols);
    parameter_table_destroy(&table);

    config = adapted_variant(3, ALL_TARGETS);
    table = table_of(&config, only_adapters, NULL);
    assert_int_equal(tensor_named(&table, "transformer.h.0.attn.c_attn.lora_A.weight").rows, RANK);
    assert_int_equal(tensor_named(&table, "transformer.h.0.attn.c_attn.lora_B.weight").rows,
                     3 * WIDTH);
    parameter_table_destroy(&table);
}

TEST(each_precision_keeps_its_bits_with_packed_weights_on_other_threads_and_with_recomputing) {
    for (int i = 0; i < VARIANTS; i++) {
        const token_batch batch = equal_batch();
        const float *exact = NULL;
        for (model_config config = adapted_variant(i, ALL_TARGETS);
             config.precision < PRECISION_COUNT; config.precision++) {
            parameter_table table = trained_table(&config, only_adapters);
            const float *got = gradients_of(context, &config, &table, &batch, USE_TRAINING);
            exact = exact ? exact : got;
            assert_only_rounding_differs(&table, config.precision, got, exact);
            const packing_request request = {.config = &config};
            assert_ok(packed_weights_allocate(context, &table, request, &error));
            packed_weights_update(context, &table, request);
            assert_same_bits(got, gradients_of(single, &config, &table, &batch, USE_RECOMPUTE),
                             table.trainable_size);
            parameter_table_destroy(&table);
        }
        release_arrays();
    }
}

TEST(adapters_get_the_same_gradients_if_all_else_trains_too) {
    for (int i = 0; i < VARIANTS; i++) {
        const model_config config = adapted_variant(i, ALL_TARGETS);
        const token_batch batch = equal_batch();
        parameter_table alone = trained_table(&config, only_adapters),
                        all = trained_table(&config, NULL);
        gradients_of(context, &config, &alone, &batch, USE_TRAINING);
        gradients_of(context, &config, &all, &batch, USE_TRAINING);
        for (int64_t j = 0; j < all.count; j++)
            if (is_adapter(&all.items[j]))
                assert_same_bits(alone.items[j].grad, all.items[j].grad,
                                 parameter_size(&all.items[j]));
        parameter_table_destroy(&alone);
        parameter_table_destroy(&all);
    }
}

TEST(new_adapters_leave_the_first_loss_and_the_count_of_operations) {
    for (int i = 0; i < VARIANTS; i++) {
        model_config config = adapted_variant(i, ALL_TARGETS);
        const token_batch batch = equal_batch();
        double losses[2], flops[2];
        for (int side = 0; side < 2; side++, config.lora.rank = 0) {
            parameter_table table = table_of(&config, NULL, NULL);
            transformer *net = transformer_for(context, &config, &table, &batch, USE_EVALUATION);
            losses[side] = loss_of(net, &batch), flops[side] = model_flops_per_token(&config);
            transformer_destroy(net);
            parameter_table_destroy(&table);
        }
        assert_true(losses[0] == losses[1] && flops[0] == flops[1]);
    }
}

TEST(adapters_on_attention_take_no_room_for_the_feed_forward) {
    model_config config = adapted_variant(2, 1U << MODULE_Q | 1U << MODULE_V);
    config.ffn_dim = 5000;
    assert_int_equal(model_adapter_ranks(&config), 2 * RANK);
}

TEST(adapters_that_could_not_learn_are_refused) {
    static const double alphas[] = {0, -1, NAN, INFINITY};
    model_config config =
        adapted_variant(3, 1U << MODULE_K | 1U << MODULE_GATE | 1U << MODULE_HEAD);
    parameter_table table;
    assert_int_equal(parameter_table_create(&config, &table, &error), ORTHIC_INVALID);
    assert_non_null(strstr(error.message, "lora_targets"));
    for (int i = 0; i < COUNT_OF(alphas); i++) {
        config.lora.alpha = alphas[i];
        assert_int_equal(model_config_check(&config, &error), ORTHIC_INVALID);
        assert_non_null(strstr(error.message, "lora_alpha"));
    }
    config.lora = (lora_config){.rank = -1, .alpha = 1};
    assert_int_equal(model_config_check(&config, &error), ORTHIC_INVALID);
    assert_non_null(strstr(error.message, "lora_rank"));
}

/* Two of each five rows have targets. If it `selects`, they are its output rows. */
static token_batch masked_batch(bool selects) {
    token_batch batch = equal_batch();
    if (selects)
        batch.output_rows = guarded_bytes(batch_rows(&batch) * (int64_t)sizeof(int32_t));
    for (int32_t row = 0; row < batch_rows(&batch); row++) {
        if (row % 5 < 3) {
            batch.targets[row] = -1;
        } else if (selects) {
            batch.targets[batch.output_count] = batch.targets[row];
            batch.output_rows[batch.output_count++] = row;
        }
    }
    return batch;
}

static void check_output_rows(const model_config *config, parameter_filter *filter, double bound) {
    const token_batch whole = masked_batch(false), selecting = masked_batch(true);
    parameter_table table = trained_table(config, filter);
    const float *expected = gradients_of(context, config, &table, &whole, USE_TRAINING),
                *got = gradients_of(context, config, &table, &selecting, USE_TRAINING);
    assert_near(relative_distance(got, expected, table.trainable_size), 0, bound);

    const packing_request request = {
        .config = config, .of_trainable = true, .selects_outputs = true};
    assert_ok(packed_weights_allocate(context, &table, request, &error));
    packed_weights_update(context, &table, request);
    assert_same_bits(expected, gradients_of(single, config, &table, &whole, USE_TRAINING),
                     table.trainable_size);
    const model_parameter *qkv = table.blocks[config->n_layer - 1].qkv.weight;
    /* Only its copies may be read. Float8 has none, and auto's depend on the number of rows. */
    for (int64_t i = 0; config->precision < PRECISION_AUTO && i < parameter_size(qkv); i++)
        values_of(qkv)[i] = NAN;
    assert_same_bits(got, gradients_of(single, config, &table, &selecting, USE_RECOMPUTE),
                     table.trainable_size);
    parameter_table_destroy(&table);
    release_arrays();
}

TEST(output_rows_give_the_gradients_of_all_rows_with_a_mask) {
    static const unsigned targets[] = {ALL_TARGETS, 1U << MODULE_Q,
                                       1U << MODULE_V | 1U << MODULE_DOWN};
    /* Tensorwise scales depend on which rows are computed; those of the other recipes do not. */
    static const double bounds[PRECISION_COUNT] = {2e-6, 0.01,  0.002, 0.05, 0.05,
                                                   0.1,  0.002, 0.002, 0.002};
    for (int i = 0; i < VARIANTS * COUNT_OF(targets); i++) {
        model_config config = adapted_variant(i % VARIANTS, targets[i / VARIANTS]);
        if (config.n_expert > 0)
            continue;
        check_output_rows(&config, NULL, bounds[PRECISION_FP32]);
        for (; config.precision < (i < VARIANTS ? PRECISION_COUNT : 1); config.precision++)
            check_output_rows(&config, only_adapters, bounds[config.precision]);
    }
}
