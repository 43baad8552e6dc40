/* The optimizer on a table with frozen parameters. */
#include <stdlib.h>
#include <string.h>

#include "settings/settings_sources.h"
#include "support/models.h"
#include "train/update.h"

/* One update from the table's gradients. Returns the bytes of the optimizer's state. */
static int64_t update_once(const run_settings *settings, const parameter_table *table) {
    trained_tensors tensors;
    assert_ok(optimizer_list_tensors(settings, table, &tensors, &error));
    const rank_group ranks = {.count = 1};
    const optimizer_request request = {.settings = settings,
                                       .tensors = &tensors,
                                       .ranks = 1,
                                       .weights = table->weights,
                                       .grads = table->grads};
    model_optimizer optimizer;
    sync_strategy sync;
    arena memory = {0};
    for (int run = 0; run < 2; run++) {
        memory = (arena){.base = run ? guarded_bytes(memory.used) : NULL};
        sync_lay_out(&sync, &ranks, &tensors, table->weights, table->grads, &memory);
        optimizer_lay_out(&optimizer, &request, &memory);
    }
    assert_ok(optimizer_prepare(context, &optimizer, &error));
    assert_ok(optimizer_reset(context, &optimizer, &error));
    optimizer_set_step(&optimizer, 0, 1);
    assert_ok(update_weights(context, &optimizer, &sync, &ranks, &(double){0}, &error));
    free(tensors.items);
    int64_t bytes = 0;
    for (int64_t i = 0; i < optimizer.state_count; i++)
        bytes += tensor_bytes(&optimizer.state[i].whole.tensor);
    return bytes;
}

static bool has_odd_place(const model_parameter *p, void *seen) {
    (void)p;
    return (*(int *)seen)++ % 2;
}

TEST(frozen_parameters_have_no_state_and_the_others_get_the_same_update) {
    run_settings settings;
    assert_ok(settings_resolve(NULL, NULL, &settings, &error));
    settings.max_grad_norm = 0; /* the norm is over the trainable parameters alone */
    const model_config config = config_variant(2);
    const token_batch batch = equal_batch();
    static const orthic_algorithm algorithms[] = {ORTHIC_ADAMW, ORTHIC_DION};
    for (int i = 0; i < COUNT_OF(algorithms); i++) {
        settings.optimizer = (int)algorithms[i];
        parameter_table first = table_of(&config, NULL, NULL), all = table_of(&config, NULL, NULL),
                        half = table_of(&config, has_odd_place, &(int){0});
        gradients_of(context, &config, &all, &batch, USE_TRAINING);
        gradients_of(context, &config, &half, &batch, USE_TRAINING);
        update_once(&settings, &all);
        const int64_t state_bytes = update_once(&settings, &half);
        if (algorithms[i] == ORTHIC_ADAMW)
            assert_int_equal(state_bytes, 2 * half.trainable_size * (int64_t)sizeof(float));
        for (int64_t j = 0; j < half.count; j++) {
            const int64_t count = parameter_size(&half.items[j]);
            assert_true(memcmp(all.items[j].data, first.items[j].data, 4 * (size_t)count) != 0);
            assert_same_bits(half.items[j].data, (j % 2 ? all : first).items[j].data, count);
        }
        parameter_table_destroy(&first);
        parameter_table_destroy(&all);
        parameter_table_destroy(&half);
    }
}
