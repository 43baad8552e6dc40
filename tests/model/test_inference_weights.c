#include <string.h>

#include "model/inference_weights.h"
#include "support/models.h"

/* The logits after each of the LENGTH tokens of the last sequence, which go in `step` at a time.
 * The sequences before it get as many other tokens. */
static float *decoded(orthic_context *on, const model_config *config, const parameter_table *table,
                      int64_t sequences, int64_t step) {
    const token_batch all = equal_batch();
    float *logits = filled_floats((int64_t)LENGTH * VOCAB, 0);
    transformer *net;
    assert_ok(transformer_create(on,
                                 &(transformer_request){.config = config,
                                                        .use = USE_DECODING,
                                                        .sequences = sequences * step,
                                                        .rows = sequences * step},
                                 table, &net, &error));
    kv_cache cache = kv_cache_for(config, ORTHIC_FLOAT32);
    assert_ok(kv_cache_resize(&cache, sequences, &error));
    const token_batch next = packed_batch((int64_t[]){step, step, step}, sequences);
    int32_t rows[3 * LENGTH];
    for (int64_t done = 0; done < LENGTH; done += step) {
        for (int32_t row = 0; row < sequences * step; row++) {
            rows[row] = row, next.positions[row] = (int32_t)(done + row % step);
            next.inputs[row] =
                all.inputs[(sequences - 1 - row / step) * LENGTH + done + row % step];
        }
        assert_ok(kv_cache_reserve(&cache, &next, &error));
        const float *out = transformer_decode(net, &cache, &next, rows, sequences * step);
        memcpy(logits + done * VOCAB, out + (sequences - 1) * step * VOCAB,
               (size_t)(step * VOCAB) * sizeof *out);
    }
    kv_cache_free(&cache);
    transformer_destroy(net);
    return logits;
}

static void check_precision(model_config config, precision_kind precision, double tolerance) {
    const int64_t count = (int64_t)LENGTH * VOCAB;
    parameter_table table = table_of(&config, NULL, NULL);
    const float *plain = decoded(context, &config, &table, 1, LENGTH);
    assert_ok(
        inference_weights_pack(context, &table, inference_precision(context, precision), &error));
    const float *alone = decoded(single, &config, &table, 1, 1);
    assert_same_bits(alone, decoded(context, &config, &table, 3, 35), count);
    const double distance = relative_distance(alone, plain, count);
    assert_near(distance, 0, tolerance);
    assert_true(precision == PRECISION_FP32 || distance > 1e-5);
    parameter_table_destroy(&table);
    release_arrays();
}

KERNEL_TEST(a_row_has_the_same_bits_alone_and_among_others_in_each_precision) {
    for (int i = 0; i < VARIANTS; i++) {
        model_config config = config_variant(i);
        config.n_layer = 2, config.ffn_dim = i == 2 ? 700 : config.ffn_dim; /* several blocks */
        check_precision(config, PRECISION_FP32, 1e-5);
        check_precision(config, PRECISION_INT8, 5e-2);
        if (i >= 2) /* without its instructions, bf16 runs as int16 */
            check_precision(config, i == 2 ? PRECISION_BF16 : PRECISION_INT16,
                            i == 2 && multiplies_bf16(context) ? 2e-2 : 1e-3);
    }
}
