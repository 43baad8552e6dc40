#include <math.h>

#include "orthic/ops.h"
#include "support/reference.h"

static float *orthonormalized(orthic_context *on, const float *x, int64_t rows, int64_t length) {
    const orthic_tensor view = orthic_matrix(copied_floats(x, rows * length), rows, length);
    assert_ok(orthic_orthonormalize_rows(on, &view, &view, &error));
    return view.data;
}

static double *products_of_rows(const float *a, const float *b, int64_t rows, int64_t length) {
    return reference_product(widened(a, rows * length),
                             reference_transpose(widened(b, rows * length), rows, length), rows,
                             rows, length);
}

/* Checks that the rows of Q are orthonormal or zero and that x = L Q with L lower triangular.
 * Returns the number of rows that are not zero. */
static int64_t checked_rank(const float *x, int64_t rows, int64_t length, double tolerance) {
    const float *q = orthonormalized(context, x, rows, length);
    assert_same_bits(q, orthonormalized(single, x, rows, length), rows * length);
    double *overlaps = products_of_rows(q, q, rows, length),
           *lower = products_of_rows(x, q, rows, length);
    int64_t rank = 0;
    for (int64_t i = 0; i < rows * rows; i++) {
        const bool is_unit = i % (rows + 1) == 0 && overlaps[i] != 0;
        assert_near(overlaps[i], is_unit, 5e-6);
        assert_true(!is_unit || lower[i] > 0);
        rank += is_unit;
        lower[i] *= i % rows <= i / rows;
    }
    assert_close(x, reference_product(lower, widened(q, rows * length), rows, length, rows),
                 rows * length, tolerance);
    return rank;
}

/* Of that rank, with singular values that fall by about `decay` each. */
static float *low_rank(int64_t rows, int64_t length, int64_t rank, double decay) {
    double *left = widened(random_floats(rows * rank), rows * rank);
    for (int64_t i = 0; i < rows * rank; i++)
        left[i] *= pow(decay, (double)(i % rank));
    const double *product = reference_product(
        left, widened(random_floats(rank * length), rank * length), rows, length, rank);
    float *x = filled_floats(rows * length, 0);
    for (int64_t i = 0; i < rows * length; i++)
        x[i] = (float)product[i];
    return x;
}

KERNEL_TEST(full_rank_is_kept_at_ragged_sizes) {
    static const int64_t shapes[][2] = {{1, 1}, {3, 5}, {16, 16}, {17, 70}, {50, 50}, {85, 1500}};
    for (int i = 0; i < COUNT_OF(shapes); i++)
        assert_int_equal(checked_rank(random_floats(shapes[i][0] * shapes[i][1]), shapes[i][0],
                                      shapes[i][1], 5e-6),
                         shapes[i][0]);
}

KERNEL_TEST(a_condition_of_thousands_loses_no_row) {
    assert_int_equal(checked_rank(low_rank(40, 300, 60, 0.85), 40, 300, 5e-6), 40);
}

TEST(a_short_row_is_kept) {
    assert_int_equal(checked_rank((float[]){1, 0, 0, 1e-20f}, 2, 2, 1e-6), 2);
}

KERNEL_TEST(dependent_rows_become_zero) {
    assert_int_equal(checked_rank(low_rank(45, 200, 1, 1), 45, 200, 1e-3), 1);
    assert_int_equal(checked_rank(low_rank(45, 200, 20, 1), 45, 200, 1e-3), 20);
    assert_int_equal(checked_rank(random_floats(200), 40, 5, 1e-3), 5);
    assert_int_equal(checked_rank(filled_floats(200, 0), 20, 10, 0), 0);
}
