#include "support/models.h"

/* Only a large workspace shares memory: that of the whole batch, but not that of a tenth of it. */
TEST(buffers_that_share_memory_give_the_gradients_of_those_that_do_not) {
    enum { PARTS = 10, EACH = 26, ALL = PARTS * EACH };
    int64_t lengths[ALL];
    for (int i = 0; i < ALL; i++)
        lengths[i] = LENGTH;
    for (int i = 0; i < 2 * VARIANTS; i++) {
        model_config config = config_variant(i % VARIANTS);
        config.n_layer = 2, config.precision = i < VARIANTS ? PRECISION_FP32 : PRECISION_BF16;
        parameter_table table = table_of(&config, NULL, NULL);
        const token_batch batch = packed_batch(lengths, ALL), first = batch_slice(&batch, 0, EACH);
        transformer *net = transformer_for(context, &config, &table, &first, USE_TRAINING);
        for (int64_t part = 0; part < PARTS; part++) {
            const token_batch slice = batch_slice(&batch, part * EACH, EACH);
            run_step(net, &slice, 1, (backward_options){.accumulate = part > 0});
        }
        transformer_destroy(net);
        const double *expected = widened(table.grads, table.trainable_size);
        net = transformer_for(context, &config, &table, &batch, USE_TRAINING);
        run_step(net, &batch, 1, (backward_options){0});
        assert_close(table.grads, expected, table.trainable_size, 1e-4);
        transformer_destroy(net);
        parameter_table_destroy(&table);
        release_arrays();
    }
}
