#include "matmul/just_in_time.h"
#include "matmul/matmul.h"
#include "model/lora/base_weights.h"
#include "model/lora/targets.h"
#include "model/packed_weights.h"
#include "support/models.h"

static float *unpacked(const model_parameter *p) {
    const int64_t count = parameter_size(p);
    const matrix weight = weight_matrix(p);
    if (!p->bits)
        return as_floats(p->data, count, p->dtype);
    float *values = filled_floats(count, NAN);
    kernels_of(context)->dequantize_rows(&weight, p->stack * p->rows, p->cols, values);
    return values;
}

static model_parameter stored(int bits, int64_t rows, int64_t cols, const float *values) {
    model_parameter p = {
        .stack = 1, .rows = rows, .cols = cols, .dtype = ORTHIC_BFLOAT16, .bits = bits};
    p.data = guarded_bytes(parameter_bytes(&p));
    parameter_store_rows(context, &p, 0, rows, values);
    return p;
}

KERNEL_TEST(rounding_has_the_error_of_its_bits) {
    enum { ROWS = 50, COLS = 77 };
    const float *values = random_floats((int64_t)ROWS * COLS);
    const model_parameter bytes = stored(8, ROWS, COLS, values),
                          nibbles = stored(4, ROWS, COLS, values);
    assert_near(relative_distance(unpacked(&bytes), values, (int64_t)ROWS * COLS), 0.0055, 0.0005);
    assert_near(relative_distance(unpacked(&nibbles), values, (int64_t)ROWS * COLS), 0.083, 0.007);
    assert_int_equal(parameter_bytes(&nibbles), ROWS * 3 * 18);
}

KERNEL_TEST(zeros_stay_zeros_and_a_nan_stays_in_its_group) {
    for (int bits = 4; bits <= 8; bits += 4) {
        float *values = filled_floats(96, 0);
        values[40] = NAN, values[70] = 3;
        const model_parameter p = stored(bits, 1, 96, values);
        const float *got = unpacked(&p);
        assert_true(got[0] == 0 && isnan(got[40]) && got[70] == 3 && got[71] == 0);
    }
}

TEST(a_weight_beyond_the_room_is_packed_in_parts_with_the_same_bits) {
    enum { ROWS = 20, INPUTS = 1024, OUTPUTS = JUST_IN_TIME_BYTES / INPUTS + 70 };
    const int64_t count = (int64_t)ROWS * OUTPUTS;
    const model_parameter w = stored(8, OUTPUTS, INPUTS, random_floats((int64_t)OUTPUTS * INPUTS));
    float *whole = filled_floats(count, NAN), *parts = filled_floats(count, NAN);
    matmul_problem p = {.m = ROWS,
                        .n = OUTPUTS,
                        .k = INPUTS,
                        .a = by_rows(random_floats((int64_t)ROWS * INPUTS), INPUTS),
                        .b = transposed(weight_matrix(&w)),
                        .c = by_rows(whole, OUTPUTS),
                        .bias = by_rows(random_floats(OUTPUTS), 0),
                        .epilogue = add_to(random_floats(count), OUTPUTS),
                        .arithmetic = FORMAT_INT8};
    matmul(context, p);
    p.c.data = parts;
    matmul_just_in_time(context, p, guarded_bytes(JUST_IN_TIME_BYTES));
    assert_same_bits(parts, whole, count);
}

static parameter_table frozen_table(const model_config *config, weight_storage storage) {
    parameter_table table;
    assert_ok(parameter_table_create(config, &table, &error));
    base_weights_freeze(&table, storage);
    assert_ok(parameter_table_allocate(context, &table, &error));
    return table;
}

/* `plain` holds in float32 what `rounded` holds in fewer bits. */
static void fill_alike(const parameter_table *rounded, const parameter_table *plain) {
    for (int64_t i = 0; i < rounded->count; i++) {
        const model_parameter *p = &rounded->items[i];
        float *values = random_floats(parameter_size(p));
        kernels_of(context)->scale(values, 0.1f, values, parameter_size(p));
        parameter_store_rows(context, p, 0, p->stack * p->rows, values);
        parameter_store_rows(context, &plain->items[i], 0, p->stack * p->rows, unpacked(p));
    }
}

TEST(products_take_exactly_the_rounded_weights) {
    static const precision_kind precisions[] = {PRECISION_FP32, PRECISION_INT8, PRECISION_INT16};
    for (int i = 0; i < 2 * VARIANTS; i++) {
        model_config config = config_variant(i % VARIANTS);
        config.n_layer = 1, config.ffn_dim = i == 2 ? 1100 : 70;
        config.precision = precisions[i % COUNT_OF(precisions)];
        config.lora = (lora_config){.rank = 3, .alpha = 4, .targets = lora_all_targets(&config)};
        parameter_table rounded = frozen_table(&config, i < VARIANTS ? STORAGE_INT4 : STORAGE_INT8),
                        plain = frozen_table(&config, STORAGE_FP32);
        assert_int_equal(rounded.blocks->up.weight->bits, i < VARIANTS ? 4 : 8);
        assert_int_equal(rounded.head.weight->bits, 8);
        fill_alike(&rounded, &plain);
        const token_batch batch = packed_batch((int64_t[]){40, 25}, 2);
        const float *expected = gradients_of(single, &config, &plain, &batch, USE_TRAINING);
        assert_same_bits(gradients_of(context, &config, &rounded, &batch, USE_TRAINING), expected,
                         plain.trainable_size);
        const packing_request request = {.config = &config};
        assert_ok(packed_weights_allocate(context, &rounded, request, &error));
        packed_weights_update(context, &rounded, request);
        assert_same_bits(gradients_of(context, &config, &rounded, &batch, USE_TRAINING), expected,
                         plain.trainable_size);
        parameter_table_destroy(&rounded), parameter_table_destroy(&plain);
        release_arrays();
    }
}

TEST(targets_are_named_as_in_peft) {
    const model_config llama = config_variant(2), gpt2 = config_variant(3);
    unsigned targets;
    assert_ok(lora_targets_parse(&llama, "['v_proj', 'self_attn.q_proj']", &targets, &error));
    assert_string_equal(lora_targets_text(&llama, targets).text, "q_proj,v_proj");
    assert_ok(lora_targets_parse(&gpt2, "c_proj", &targets, &error));
    assert_int_equal(targets, 1U << MODULE_ATTENTION_OUT | 1U << MODULE_DOWN);
    assert_string_equal(lora_targets_text(&gpt2, 1U << MODULE_DOWN).text, "mlp.c_proj");
    assert_fails(lora_targets_parse(&llama, "proj", &targets, &error), ORTHIC_INVALID,
                 "some of q_proj,k_proj,v_proj,o_proj,gate_proj,up_proj,down_proj");
    assert_fails(lora_targets_parse(&llama, "q_proj,lm_head", &targets, &error), ORTHIC_INVALID,
                 "'lm_head'");
    assert_fails(lora_targets_parse(&llama, ",", &targets, &error), ORTHIC_INVALID, "''");
}
