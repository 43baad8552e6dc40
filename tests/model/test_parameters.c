/* The parameter table, and frozen parameters. */
#include <string.h>

#include "base/random.h"
#include "support/models.h"

TEST(first_weights_have_the_deviations_of_dion) {
    const model_config config = small_config(&dion_family, 2);
    parameter_table table = table_of(&config, NULL, NULL);
    for (int64_t i = 0; i < table.tensor_count; i++) {
        const model_tensor t = model_tensor_at(&table, i);
        double variance = 0;
        for (int64_t j = 0; j < t.rows * t.cols; j++)
            variance += pow(tensor_values(&t)[j], 2) / (double)(t.rows * t.cols);
        const double expected = i == 0 ? 1 : t.cols == 240 ? 0.25 / 240 : 1.0 / 60;
        assert_near(variance, expected, 0.1 * expected);
    }
    parameter_table_destroy(&table);
    const model_config large = {.family = &dion_family,
                                .vocab_size = 50304,
                                .model_dim = 768,
                                .n_layer = 12,
                                .n_head = 6,
                                .sequence_length = 1024};
    assert_int_equal(model_parameter_count(&large), 162201600);
}

TEST(the_tensors_of_every_family_cover_the_weights_once_under_distinct_names) {
    for (int i = 0; i < FAMILY_COUNT + VARIANTS; i++) {
        model_config config =
            i < FAMILY_COUNT ? small_config(family_at(i), 2) : config_variant(i - FAMILY_COUNT);
        if (!config.family->tensors.modules[MODULE_UP])
            config.n_expert = 3, config.n_active_expert = 2;
        parameter_table table = table_of(&config, NULL, NULL);
        int64_t offset = 0;
        for (int64_t j = 0; j < table.tensor_count; j++) {
            const model_tensor t = model_tensor_at(&table, j);
            assert_non_null(config.family->tensors.modules[t.module]);
            assert_true(t.offset == offset && tensor_values(&t) == table.weights + offset);
            offset += t.rows * t.cols;
            for (int64_t earlier = 0; earlier < j; earlier++)
                assert_true(strcmp(t.name, model_tensor_at(&table, earlier).name) != 0);
        }
        assert_int_equal(offset, model_parameter_count(&config));
        parameter_table_destroy(&table);
    }
}

/* Trains the parameter `only`; or if that is negative, a random half. */
typedef struct {
    int64_t only, seen;
} subset;

static bool is_in_subset(const model_parameter *p, void *user) {
    (void)p;
    subset *s = user;
    const int64_t index = s->seen++;
    return s->only >= 0 ? index == s->only
                        : random_uniform((uint64_t)-s->only, (uint64_t)index) < 0.5;
}

static void assert_subset_keeps_bits(const model_config *config, const parameter_table *all,
                                     int64_t only, const token_batch *batch, transformer_use use) {
    parameter_table table = table_of(config, is_in_subset, &(subset){.only = only});
    gradients_of(single, config, &table, batch, use);
    int64_t size = 0;
    for (int64_t i = 0; i < table.count; i++) {
        const model_parameter *p = &table.items[i];
        assert_true(p->is_trainable == (p->grad != NULL));
        assert_same_bits(p->data, all->items[i].data, parameter_size(p));
        if (p->grad)
            assert_same_bits(p->grad, all->items[i].grad, parameter_size(p));
        size += p->grad ? parameter_size(p) : 0;
    }
    assert_int_equal(table.trainable_size, size);
    parameter_table_destroy(&table);
}

TEST(freezing_parameters_leaves_the_bits_of_the_other_gradients) {
    enum { RANDOM_SUBSETS = 6 };
    for (int i = 0; i < VARIANTS; i++)
        for (precision_kind precision = 0; precision < PRECISION_COUNT; precision++) {
            model_config config = config_variant(i);
            config.precision = precision, config.n_layer = 2;
            const token_batch batch = packed_batch((int64_t[]){23, 9}, 2);
            parameter_table all = table_of(&config, NULL, NULL);
            gradients_of(single, &config, &all, &batch, USE_TRAINING);
            /* The last subset is empty. */
            for (int64_t only = -RANDOM_SUBSETS; only <= all.count; only++)
                assert_subset_keeps_bits(&config, &all, only, &batch,
                                         (only + precision) % 2 ? USE_RECOMPUTE : USE_TRAINING);
            parameter_table_destroy(&all);
            release_arrays();
        }
}

static bool is_from_layer(const model_parameter *p, void *layer) {
    return p->layer >= *(int64_t *)layer;
}

typedef struct {
    const parameter_table *table;
    int64_t calls, offset;
} hook_record;

static void check_gradients_ready(void *user, int64_t offset) {
    hook_record *record = user;
    assert_true(offset <= record->offset);
    for (int64_t i = offset; i < record->table->trainable_size; i++)
        assert_false(isnan(record->table->grads[i]));
    record->calls++, record->offset = offset;
}

/* The gradient-ready hook hears three times of each block that the pass visits, and once more. */
TEST(the_backward_pass_stops_below_the_lowest_trainable_block) {
    const model_config config = config_variant(2);
    const token_batch batch = equal_batch();
    for (int64_t lowest = NO_LAYER; lowest <= config.n_layer; lowest++) {
        parameter_table table = table_of(&config, is_from_layer, &lowest);
        transformer *net = transformer_for(context, &config, &table, &batch, USE_TRAINING);
        hook_record record = {.table = &table, .offset = table.trainable_size};
        run_step(net, &batch, 1,
                 (backward_options){.gradient_ready_hook = check_gradients_ready, .user = &record});
        assert_int_equal(record.calls, 3 * (config.n_layer - max_i64(0, lowest)) + 1);
        assert_int_equal(record.offset, lowest == NO_LAYER ? VOCAB * WIDTH : 0);
        transformer_destroy(net);
        parameter_table_destroy(&table);
    }
}
