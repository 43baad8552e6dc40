#include <math.h>

#include "base/dtypes/half.h"
#include "kernels/kernels.h"
#include "orthic/ops.h"
#include "support/reference.h"

static float *orthogonalized(orthic_context *on, float *x, int64_t rows, int64_t cols,
                             const orthic_newton_schulz_options *options) {
    orthic_tensor in = orthic_matrix(x, rows, cols),
                  out = orthic_matrix(filled_floats(rows * cols, NAN), rows, cols);
    assert_ok(orthic_newton_schulz(on, &in, &out, options, &error));
    return out.data;
}

KERNEL_TEST(every_form_matches_float64) {
    static const int64_t shapes[][2] = {{1, 1},   {1, 9},   {9, 1},   {5, 7},
                                        {33, 33}, {17, 70}, {90, 21}, {50, 131}};
    orthic_newton_schulz_options options = orthic_newton_schulz_defaults();
    for (int i = 0; i < COUNT_OF(shapes); i++) {
        const int64_t rows = shapes[i][0], cols = shapes[i][1];
        float *x = random_floats(rows * cols);
        const double *expected = reference_polar_express(widened(x, rows * cols), rows, cols, 1e-7);
        for (options.form = 0; options.form <= ORTHIC_FORM_GRAM; options.form++)
            assert_close(orthogonalized(context, x, rows, cols, &options), expected, rows * cols,
                         rows == 1 || cols == 1 ? 1e-3 : 2e-4);
        release_arrays();
    }
}

KERNEL_TEST(a_matrix_shared_among_threads_has_the_same_bits) {
    const int64_t rows = 100, cols = 420;
    float *x = random_floats(rows * cols);
    assert_same_bits(orthogonalized(context, x, rows, cols, NULL),
                     orthogonalized(single, x, rows, cols, NULL), rows * cols);
}

static bool rounds(int64_t side) {
    const bool is_plain_avx2 = context->isa == ISA_AVX2 && !(context->extras & EXTRA_VNNI);
    return is_plain_avx2 ? side >= 96 : sixteen_bit_format(context, side) != FORMAT_FLOAT32;
}

KERNEL_TEST(sixteen_bits_are_used_only_where_they_are_faster_and_stay_close) {
    static const int64_t shapes[][2] = {{70, 70}, {65, 530}, {200, 110}, {300, 66}, {97, 97}};
    orthic_newton_schulz_options options = orthic_newton_schulz_defaults();
    options.allows_bfloat16 = true;
    for (int i = 0; i < COUNT_OF(shapes); i++) {
        const int64_t rows = shapes[i][0], cols = shapes[i][1];
        float *x = random_floats(rows * cols);
        const float *rounded = orthogonalized(context, x, rows, cols, &options);
        const double off =
            relative_distance(rounded, orthogonalized(context, x, rows, cols, NULL), rows * cols);
        assert_true(rounds(min_i64(rows, cols)) ? off > 1e-4 : off == 0);
        assert_near(off, 0, sixteen_bit_format(context, rows) == FORMAT_BF16 ? 0.05 : 0.004);
        assert_same_bits(rounded, orthogonalized(single, x, rows, cols, &options), rows * cols);
    }
}

/* The measure is the cosine between X and the result, which the polar factor makes largest. */
KERNEL_TEST(int8_orthogonalizes_nearly_as_well) {
    enum { SIDE = 128 };
    orthic_newton_schulz_options options = orthic_newton_schulz_defaults();
    options.allows_bfloat16 = true;
    for (int64_t cols = SIDE; cols <= 3 * (int64_t)SIDE; cols *= 3) {
        float *x = random_floats(SIDE * cols), *results[2];
        double traces[2] = {0}, squares[2] = {0};
        for (int i = 0; i < 2; i++) {
            options.allows_int8 = i;
            results[i] = orthogonalized(context, x, SIDE, cols, &options);
            for (int64_t j = 0; j < SIDE * cols; j++)
                traces[i] += x[j] * results[i][j], squares[i] += results[i][j] * results[i][j];
        }
        assert_near(traces[1] / sqrt(squares[1]) / (traces[0] / sqrt(squares[0])), 1, 0.01);
        assert_near(squares[1] / squares[0], 1, 0.05);
        const double off = relative_distance(results[1], results[0], SIDE * cols);
        const bool is_int8 = cols == SIDE && sixteen_bit_format(context, SIDE) == FORMAT_INT16;
        assert_true(is_int8 ? off > 0.01 && off < 0.12 : off < 0.01);
        assert_same_bits(results[1], orthogonalized(single, x, SIDE, cols, &options), SIDE * cols);
    }
}

/* At rank one a singular value starts at the edge of the first step's range, and among equal
 * elements the rounding errors add up. */
KERNEL_TEST(sixteen_bits_do_not_diverge_at_rank_one) {
    enum { SIDE = 96 };
    orthic_newton_schulz_options options = orthic_newton_schulz_defaults();
    options.allows_bfloat16 = true;
    for (int i = 0; i < 2 * (ORTHIC_CLASSIC + 1); i++)
        for (int64_t filled = 1; filled <= SIDE; filled += rounds(SIDE) ? 1 : SIDE)
            for (int64_t cols = SIDE; cols < 4 * (int64_t)SIDE; cols *= 3) {
                options.table = (orthic_coefficient_table)(i / 2), options.allows_int8 = i % 2;
                float *x = filled_floats(SIDE * cols, 0);
                for (int64_t j = 0; j < filled * cols; j++)
                    x[j] = 1;
                const double value = orthogonalized(single, x, SIDE, cols, &options)[0] *
                                     sqrt((double)(filled * cols));
                assert_true(value > 0.6 && value < 1.2);
                release_arrays();
            }
}

TEST(the_divisor_is_at_least_least_norm) {
    static const double unchanged[1][3] = {{1, 0, 0}};
    orthic_newton_schulz_options options = orthic_newton_schulz_defaults();
    options.table = ORTHIC_OWN_TABLE, options.coefficients = unchanged, options.steps = 1;
    options.epsilon = 0, options.least_norm = 4;
    assert_near(orthogonalized(single, filled_floats(4, 1), 2, 2, &options)[0], 0.25, 1e-6);
    assert_near(orthogonalized(single, filled_floats(4, 9), 2, 2, &options)[0], 0.5, 1e-6);
}

TEST(other_tables_are_used) {
    static const double classic[5][3] = {{3.4445, -4.7750, 2.0315},
                                         {3.4445, -4.7750, 2.0315},
                                         {3.4445, -4.7750, 2.0315},
                                         {3.4445, -4.7750, 2.0315},
                                         {3.4445, -4.7750, 2.0315}};
    float *x = random_floats(240);
    orthic_newton_schulz_options options = orthic_newton_schulz_defaults();
    options.table = ORTHIC_CLASSIC;
    assert_close(orthogonalized(context, x, 8, 30, &options),
                 reference_newton_schulz(widened(x, 240), 8, 30, classic, 5, 1, 1e-7), 240, 1e-4);
    options.table = ORTHIC_OWN_TABLE, options.coefficients = classic, options.steps = 3;
    assert_close(orthogonalized(context, x, 8, 30, &options),
                 reference_newton_schulz(widened(x, 240), 8, 30, classic, 3, 1, 1e-7), 240, 1e-4);
}

KERNEL_TEST(the_scale_of_the_input_does_not_matter) {
    static const float scales[] = {1e20f, 1e-20f, 1e37f, 1e-33f};
    orthic_newton_schulz_options options = orthic_newton_schulz_defaults();
    options.epsilon = 0;
    const float *x = random_floats(120);
    const double *expected = reference_polar_express(widened(x, 120), 6, 20, 0);
    for (int i = 0; i < COUNT_OF(scales); i++) {
        float *scaled = copied_floats(x, 120);
        for (int j = 0; j < 120; j++)
            scaled[j] *= scales[i];
        assert_close(orthogonalized(context, scaled, 6, 20, &options), expected, 120, 2e-4);
    }
    assert_close(orthogonalized(context, filled_floats(120, 0), 6, 20, &options), zero_doubles(120),
                 120, 0);
}

TEST(a_strided_bfloat16_batch_works_in_place) {
    enum { BATCH = 3, ROWS = 5, COLS = 11, EACH = ROWS * COLS };
    uint16_t *bits = guarded_bytes((int64_t)sizeof *bits * 2 * BATCH * EACH);
    float *values = random_floats((int64_t)BATCH * EACH);
    for (int64_t i = 0; i < (int64_t)BATCH * EACH; i++)
        values[i] = bfloat16_to_float(bits[2 * i] = float_to_bfloat16(values[i]));
    orthic_tensor x = {bits, ORTHIC_BFLOAT16, .rank = 3, .shape = {BATCH, ROWS, COLS},
                       .strides = {INT64_C(2) * EACH, INT64_C(2) * COLS, 2}};
    assert_ok(orthic_newton_schulz(context, &x, &x, NULL, &error));
    for (int64_t at = 0; at < (int64_t)BATCH * EACH; at += EACH) {
        const double *expected =
            reference_polar_express(widened(values + at, EACH), ROWS, COLS, 1e-7);
        for (int i = 0; i < EACH; i++) {
            assert_near(bfloat16_to_float(bits[2 * (at + i)]), expected[i], 4e-3);
            assert_int_equal(bits[2 * (at + i) + 1], 0);
        }
    }
}

TEST(the_tables_give_their_known_values_and_spare_the_input) {
    static const double expected[][4] = {
        {0.946788, 0, 0, 0.878287}, {1.018629, 0, 0, 1.005632}, {0.722876, 0, 0, 1.119204}};
    orthic_newton_schulz_options options = orthic_newton_schulz_defaults();
    float x[] = {0.6f, 0, 0, 0.8f};
    for (options.table = 0; options.table <= ORTHIC_CLASSIC; options.table++)
        assert_close(orthogonalized(context, x, 2, 2, &options), expected[options.table], 4, 1e-4);
    assert_true(x[0] == 0.6f && x[3] == 0.8f);
}

TEST(wrong_arguments_are_named) {
    orthic_tensor x = orthic_matrix(random_floats(6), 2, 3), turned = orthic_transposed(x),
                  vector = orthic_dense(x.data, ORTHIC_FLOAT32, 1, (int64_t[]){6});
    orthic_newton_schulz_options options = orthic_newton_schulz_defaults();
    assert_fails(orthic_newton_schulz(context, &x, &turned, NULL, &error), ORTHIC_INVALID,
                 "out has shape [3, 2]");
    assert_fails(orthic_newton_schulz(context, &vector, &vector, NULL, &error), ORTHIC_INVALID,
                 "pass a matrix");
    options.epsilon = -1;
    assert_fails(orthic_newton_schulz(context, &x, &x, &options, &error), ORTHIC_INVALID,
                 "epsilon");
    options.epsilon = 0, options.table = ORTHIC_OWN_TABLE;
    assert_fails(orthic_newton_schulz(context, &x, &x, &options, &error), ORTHIC_INVALID,
                 "coefficients is NULL");
}
