#include <math.h>

#include "ops/columns.h"
#include "support/arrays.h"

KERNEL_TEST(scaling_and_sums_match_float64) {
    for (int64_t cols = 1; cols < 2000; cols = cols * 4 + 3) {
        const int64_t rows = 131, count = rows * cols;
        const dense_matrix x = {rows, cols, random_floats(count)};
        const float *factor = random_floats(count), *gain = random_floats(cols),
                    *bias = random_floats(cols);
        double *scaled = zero_doubles(count), *sums = zero_doubles(cols);
        for (int64_t i = 0; i < count; i++) {
            scaled[i] = (double)x.values[i] * gain[i % cols] + bias[i % cols];
            sums[i % cols] += x.values[i] * (1.0 + factor[i]);
        }
        float *y = filled_floats(count, NAN), *got[2];
        columns_scale(context, x, gain, bias, y);
        assert_close(y, scaled, count, 2e-7);
        for (int i = 0; i < 2; i++) {
            got[i] = filled_floats(cols, NAN);
            columns_sum(i ? single : context, x, NULL, got[i], false);
            columns_sum(i ? single : context, x, factor, got[i], true);
        }
        assert_close(got[0], sums, cols, 5e-6);
        assert_same_bits(got[0], got[1], cols);
        release_arrays();
    }
}
