#include <math.h>

#include "orthic/ops.h"
#include "support/parameters.h"
#include "support/reference.h"

KERNEL_TEST(both_products_match_float64_in_every_dtype) {
    static const double roundings[] = {2e-6, 4e-3, 5e-4};
    for (int variant = 0; variant < 6; variant++) {
        const orthic_dtype dtype = (orthic_dtype)(variant % 3);
        const int64_t rows = 5 + 13 * (int64_t)variant, cols = 37, each = rows * rows;
        orthic_tensor x = orthic_transposed(
            orthic_dense(filled_floats(2 * rows * cols, 0), dtype, 3, (int64_t[]){2, cols, rows}));
        const orthic_tensor gram =
            orthic_dense(filled_floats(2 * each, NAN), dtype, 3, (int64_t[]){2, rows, rows});
        const orthic_tensor quadratic =
            orthic_dense(filled_floats(2 * each, NAN), ORTHIC_FLOAT32, 3, gram.shape);
        tensor_store(&x, 0, 2 * rows * cols, random_floats(2 * rows * cols));
        assert_ok(orthic_gram(context, &x, &gram, &error));
        assert_ok(orthic_symmetric_quadratic(context, 0.5, &gram, -3, &quadratic, &error));

        const double *second = widened(values_of(&x) + rows * cols, rows * cols),
                     *a = widened(values_of(&gram) + each, each);
        assert_close(
            values_of(&gram) + each,
            reference_product(second, reference_transpose(second, rows, cols), rows, rows, cols),
            each, roundings[dtype]);
        double *expected = reference_product(a, a, rows, rows, rows);
        for (int64_t i = 0; i < each; i++)
            expected[i] = 0.5 * expected[i] - 3 * a[i];
        assert_close((float *)quadratic.data + each, expected, each, 2e-6);
    }
}

TEST(shapes_are_checked) {
    const orthic_tensor wide = orthic_matrix(random_floats(6), 2, 3),
                        empty = orthic_matrix(NULL, 2, 0),
                        square = orthic_matrix(random_floats(4), 2, 2);
    assert_fails(orthic_symmetric_quadratic(context, 1, &wide, 1, &square, &error), ORTHIC_INVALID,
                 "must be square");
    assert_fails(orthic_gram(context, &square, &wide, &error), ORTHIC_INVALID,
                 "the result has [2, 2]");
    assert_fails(orthic_gram(context, &square, &square, &error), ORTHIC_INVALID, "overlap");
    assert_ok(orthic_gram(context, &empty, &square, &error));
    assert_same_bits(square.data, filled_floats(4, 0), 4);
}
