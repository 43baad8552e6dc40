#include <float.h>
#include <math.h>

#include "base/dtypes/half.h"
#include "base/dtypes/rounding.h"
#include "support/arrays.h"

TEST(values_go_to_a_neighbour_and_keep_their_mean) {
    enum { COUNT = 40000 };
    static const struct {
        orthic_dtype dtype;
        float below, spacing;
    } cases[] = {{ORTHIC_BFLOAT16, 1, 0x1p-7f},
                 {ORTHIC_BFLOAT16, -3, -0x1p-6f},
                 {ORTHIC_FLOAT16, 1, 0x1p-10f},
                 {ORTHIC_FLOAT16, 0, 0x1p-24f},
                 {ORTHIC_FLOAT16, -0x5p-24f, -0x1p-24f}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        float *values = filled_floats(COUNT, cases[i].below + 0.125f * cases[i].spacing),
              *part = copied_floats(values, 99);
        round_stochastically(cases[i].dtype, 7, 0, COUNT, values);
        round_stochastically(cases[i].dtype, 7, 1001, 99, part);
        assert_same_bits(part, values + 1001, 99);
        int raised = 0;
        for (int j = 0; j < COUNT; j++) {
            raised += values[j] != cases[i].below;
            assert_true(values[j] == cases[i].below ||
                        values[j] == cases[i].below + cases[i].spacing);
        }
        assert_near(raised, COUNT / 8.0, 300);
    }
}

TEST(finite_values_stay_finite_and_others_stay) {
    for (orthic_dtype dtype = ORTHIC_BFLOAT16; dtype <= ORTHIC_FLOAT16; dtype++) {
        float values[] = {-FLT_MAX, INFINITY, NAN};
        round_stochastically(dtype, 1, 0, 3, values);
        assert_true(values[0] == (dtype == ORTHIC_FLOAT16 ? -65504 : bfloat16_to_float(0xff7f)));
        assert_true(values[1] == INFINITY && isnan(values[2]));
    }
}
