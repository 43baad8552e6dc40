#include <math.h>
#include <string.h>

#include "matmul/matmul.h"
#include "support/arrays.h"

static double reference(activation_kind kind, double x) {
    if (kind == ACTIVATION_RELU2)
        return x > 0 ? x * x : 0;
    if (kind == ACTIVATION_SILU)
        return x / (1 + exp(-x));
    return x / 2 * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
}

/* Takes a row of sums through an epilogue, as the product of 1 and that row. */
static void finish_row(epilogue e, const float *sums, float *c, int64_t count) {
    matmul(context, (matmul_problem){.m = 1,
                                     .n = count,
                                     .k = 1,
                                     .a = by_rows(&(float){1}, 1),
                                     .b = by_rows(sums, count),
                                     .c = by_rows(c, count),
                                     .epilogue = e});
}

/* One row plainly, and one with a gate's factor of 3. */
static void check(activation_kind kind, const float *x, int64_t count) {
    for (int gated = 0; gated < 2; gated++) {
        const double factor = gated ? 3 : 1;
        float *y = filled_floats(count, NAN), *again = filled_floats(count, NAN),
              *dx = filled_floats(count * (1 + gated), NAN);
        epilogue e = {.alpha = 1,
                      .finish = FINISH_ACTIVATION,
                      .activation = kind,
                      .z = dx,
                      .factor = gated ? dx + count : NULL};
        if (gated)
            memcpy(dx, x, (size_t)count * sizeof *x);
        finish_row(e, gated ? filled_floats(count, 3) : x, y, count);
        e.finish = FINISH_ACTIVATION_GRADIENT;
        finish_row(e, filled_floats(count, 2), again, count);
        assert_same_bits(y, again, count);
        for (int64_t i = 0; i < count; i++) {
            const double value = reference(kind, x[i]), step = 1e-6 * fmax(1, fabs((double)x[i]));
            const double slope =
                (reference(kind, x[i] + step) - reference(kind, x[i] - step)) / 2 / step;
            assert_near(y[i] / factor, value, 1e-6 * fmax(1, fabs(value)));
            assert_near(dx[i] / factor, 2 * slope, 1e-5 * fmax(1, fabs(slope)));
            if (gated)
                assert_near(dx[count + i] / 2, value, 1e-6 * fmax(1, fabs(value)));
        }
    }
}

KERNEL_TEST(values_and_slopes_match_float64) {
    for (int kind = 0; kind <= ACTIVATION_SILU; kind++)
        for (int64_t count = 1; count < 60000; count = count * 5 / 2 + 1)
            check((activation_kind)kind, random_floats(count), count);
}

KERNEL_TEST(large_inputs_stay_finite) {
    static const float x[] = {11, -11, 20, -20, 100, -100, 1e15f, -1e15f, 0};
    for (int kind = 0; kind <= ACTIVATION_SILU; kind++)
        check((activation_kind)kind, copied_floats(x, COUNT_OF(x)), COUNT_OF(x));
}

KERNEL_TEST(nan_is_not_hidden) {
    for (int kind = 0; kind <= ACTIVATION_SILU; kind++) {
        float *x = filled_floats(1, 0);
        finish_row((epilogue){.alpha = 1,
                              .finish = FINISH_ACTIVATION,
                              .activation = (activation_kind)kind,
                              .z = filled_floats(1, 0)},
                   filled_floats(1, NAN), x, 1);
        assert_true(isnan(*x));
    }
}
