#include <string.h>

#include "model/packed_weights.h"
#include "support/models.h"

static void halve(const parameter_table *table) {
    for (int64_t i = 0; i < table->trainable_size; i++)
        table->weights[i] /= 2;
}

static bool is_in_last_block(const model_parameter *p, void *user) {
    (void)user;
    return p->layer == 2;
}

static void assert_same_gradients(const model_config *config, const parameter_table *a,
                                  const parameter_table *b, bool are_same) {
    const token_batch batch = equal_batch();
    const float *expected = gradients_of(single, config, a, &batch, USE_TRAINING),
                *got = gradients_of(context, config, b, &batch, USE_TRAINING);
    assert_true((memcmp(got, expected, (size_t)a->trainable_size * sizeof(float)) == 0) ==
                are_same);
}

TEST(copies_keep_the_bits_and_follow_an_update) {
    for (int i = 0; i < (PRECISION_AUTO + 1) * VARIANTS; i++) {
        model_config config = config_variant(i % VARIANTS);
        config.precision = (precision_kind)(i / VARIANTS);
        parameter_table plain = table_of(&config, NULL, NULL),
                        packed = table_of(&config, NULL, NULL);
        const packing_request request = {.config = &config, .of_trainable = true};
        assert_ok(packed_weights_allocate(context, &packed, request, &error));
        packed_weights_update(context, &packed, request);
        assert_same_gradients(&config, &plain, &packed, true);
        halve(&plain), halve(&packed);
        assert_same_gradients(&config, &plain, &packed, false); /* so the copies are in use */
        packed_weights_update(context, &packed, request);
        assert_same_gradients(&config, &plain, &packed, true);
        parameter_table_destroy(&plain), parameter_table_destroy(&packed);
        release_arrays();
    }
}

TEST(a_frozen_weight_is_packed_once_for_good) {
    const model_config config = config_variant(2);
    parameter_table plain = table_of(&config, is_in_last_block, NULL),
                    packed = table_of(&config, is_in_last_block, NULL);
    const packing_request request = {.config = &config};
    assert_ok(packed_weights_allocate(context, &packed, request, &error));
    packed_weights_update(context, &packed, request);
    assert_true(!packed.blocks[2].up.weight->packed.forward[0].data);
    const model_parameter *frozen[] = {packed.blocks[0].up.weight, packed.head.weight};
    for (int i = 0; i < COUNT_OF(frozen); i++) /* nothing reads them again */
        for (int64_t j = 0; j < parameter_size(frozen[i]); j++)
            values_of(frozen[i])[j] = NAN;
    halve(&plain), halve(&packed);
    packed_weights_update(context, &packed, request);
    assert_same_gradients(&config, &plain, &packed, true);
    parameter_table_destroy(&plain), parameter_table_destroy(&packed);
}

TEST(trainable_weights_get_copies_only_for_several_batches) {
    model_config config = config_variant(0);
    assert_true(!packing_pays(&config, 3, 64));
    assert_true(packing_pays(&config, 4, 64));
    assert_true(!packing_pays(&config, 4, 1024));
    config.precision = PRECISION_INT16;
    assert_true(!packing_pays(&config, 1, 64) && packing_pays(&config, 2, 8192));
}
