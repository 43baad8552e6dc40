#include <math.h>

#include "base/dtypes/half.h"
#include "ops/columns.h"
#include "support/arrays.h"

KERNEL_TEST(scaling_and_sums_match_float64) {
    for (int64_t cols = 1; cols < 2000; cols = cols * 4 + 3) {
        const int64_t rows = 131, count = rows * cols;
        const float *x = random_floats(count);
        uint16_t *halves = guarded_bytes(count * (int64_t)sizeof *halves);
        const float *gain = random_floats(cols), *bias = random_floats(cols);
        double *scaled = zero_doubles(count), *sums = zero_doubles(cols);
        for (int64_t i = 0; i < count; i++) {
            halves[i] = float_to_bfloat16(3 * x[i]);
            scaled[i] = (double)x[i] * gain[i % cols] + bias[i % cols];
            sums[i % cols] += (double)x[i] + bfloat16_to_float(halves[i]);
        }
        float *y = filled_floats(count, NAN), *got[2];
        columns_scale(context, x, rows, cols, gain, bias, y);
        assert_close(y, scaled, count, 2e-7);
        for (int i = 0; i < 2; i++) {
            got[i] = filled_floats(cols, NAN);
            columns_sum(i ? single : context, by_rows(x, cols), rows, cols, got[i], false);
            columns_sum(i ? single : context, typed_rows(halves, ORTHIC_BFLOAT16, cols), rows, cols,
                        got[i], true);
        }
        assert_close(got[0], sums, cols, 5e-6);
        assert_same_bits(got[0], got[1], cols);
        release_arrays();
    }
}

/* The parts of the second do not fit into one pass, and the third has too many columns for any. */
TEST(sums_by_rows_have_the_bits_of_sums_by_columns) {
    static const int64_t shapes[][2] = {{2049, 100}, {3300, 5300}, {66, 135000}};
    for (int i = 0; i < COUNT_OF(shapes); i++) {
        const int64_t rows = shapes[i][0], cols = shapes[i][1];
        float *values = guarded_bytes(rows * cols * (int64_t)sizeof(float));
        const float *pattern = random_floats(1009);
        for (int64_t j = 0; j < rows * cols; j++)
            values[j] = pattern[j % 1009];
        const matrix x = by_rows(values, cols);
        float *got[2];
        for (int j = 0; j < 2; j++) {
            got[j] = filled_floats(cols, NAN);
            columns_sum(j ? single : context, x, rows, cols, got[j], false);
            columns_sum(j ? single : context, x, rows, cols, got[j], true);
        }
        assert_true(isfinite(got[0][cols - 1]));
        assert_same_bits(got[0], got[1], cols);
        release_arrays();
    }
}
