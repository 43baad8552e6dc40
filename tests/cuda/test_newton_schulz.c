#include <math.h>

#include "linalg/newton_schulz.h"
#include "support/gpus.h"
#include "support/reference.h"

typedef struct {
    orthic_dtype dtype;
    int64_t count, rows, cols;
    orthic_iteration_form form;
    bool is_normalized, in_place;
    double scale;
    int64_t blocked_side;
} iteration_case;

static orthic_tensor random_batch(iteration_case c) {
    const orthic_tensor layout =
                            orthic_dense(NULL, c.dtype, 3, (int64_t[]){c.count, c.rows, c.cols}),
                        x = random_like(&layout);
    double *values = doubles_of(&x);
    for (double *member = values; member < values + tensor_count(&x); member += c.rows * c.cols) {
        double squares = 0;
        for (int64_t i = 0; i < c.rows * c.cols; i++)
            squares += member[i] * member[i];
        for (int64_t i = 0; i < c.rows * c.cols; i++)
            member[i] *= c.is_normalized ? 1 / (1.02 * sqrt(squares)) : c.scale;
    }
    set_doubles(&x, values);
    return x;
}

/* The largest error of a matrix, as a share of its norm. */
static double error_of(iteration_case c) {
    const orthic_tensor x = random_batch(c), result = random_like(&x),
                        input = on_gpu(context, 0, &x),
                        out = c.in_place ? input : on_gpu(context, 0, &result);
    orthic_newton_schulz_options options = orthic_newton_schulz_defaults();
    options.form = c.form, options.is_normalized = c.is_normalized, options.epsilon = 0;
    newton_schulz_recipe recipe;
    assert_ok(newton_schulz_recipe_of(&options, &recipe, &error));
    assert_ok(c.blocked_side
                  ? newton_schulz_on_gpu(context, recipe, &input, &out, c.blocked_side, &error)
                  : orthic_newton_schulz(context, &input, &out, &options, &error));
    copy_back(context, &out, &result);
    const double *values = doubles_of(&x), *got = doubles_of(&result);
    double worst = 0;
    for (int64_t at = 0, each = c.rows * c.cols; at < c.count * each; at += each) {
        const double *expected = reference_polar_express(values + at, c.rows, c.cols, 0);
        double distance = 0, size = 1e-30;
        for (int64_t i = 0; i < each; i++)
            distance += pow(got[at + i] - expected[i], 2), size += pow(expected[i], 2);
        worst = isnan(distance) ? INFINITY : fmax(worst, sqrt(distance / size));
    }
    if (!c.in_place) {
        copy_back(context, &input, &result);
        assert_same_values(&result, &x);
    }
    release_copies(context);
    return worst;
}

static const double tolerances[] = {
    [ORTHIC_FLOAT32] = 1e-4, [ORTHIC_BFLOAT16] = 0.15, [ORTHIC_FLOAT16] = 0.03};

TEST(every_form_and_dtype_matches_float64) {
    static const int64_t shapes[][3] = {{1, 20, 20}, {3, 17, 50}, {2, 61, 19}, {1, 35, 41}};
    for (int i = 0; i < 3 * 4 * 4 * 2; i++) {
        const int64_t *shape = shapes[i / 12 % 4];
        const iteration_case c = {i % 3,     shape[0],  shape[1],
                                  shape[2],  i / 3 % 4, i % 5 < 2,
                                  i % 7 < 3, 1,         i / 48 * (shape[1] == 35 ? 32L : 16L)};
        if (c.dtype != ORTHIC_BFLOAT16 || c.form != ORTHIC_FORM_GRAM)
            assert_near(error_of(c), 0, tolerances[c.dtype]);
    }
    assert_near(error_of((iteration_case){ORTHIC_FLOAT32, 2, 1, 9, .scale = 1}), 0, 1e-3);
    assert_near(error_of((iteration_case){ORTHIC_FLOAT32, 2, 9, 1, .scale = 1}), 0, 1e-3);
    assert_near(error_of((iteration_case){ORTHIC_FLOAT32, 0, 9, 3}), 0, 0);
}

TEST(the_scale_of_the_input_does_not_matter) {
    static const double scales[][3] = {{1e20, 1e-20, 0}, {1e20, 1e-20, 0}, {8000, 3e-7, 0}};
    for (int i = 0; i < 9; i++)
        assert_near(error_of((iteration_case){i / 3, 1, 16, 40, .scale = scales[i / 3][i % 3]}), 0,
                    tolerances[i / 3]);
}

TEST(a_batch_takes_batched_calls_and_fewer_long_ones_in_the_gram_form) {
    for (orthic_dtype dtype = ORTHIC_BFLOAT16; dtype <= ORTHIC_FLOAT16; dtype++) {
        assert_ok(orthic_cuda_check(context, 0, dtype, &error));
        const orthic_tensor host = random_batch(
                                (iteration_case){dtype, 3, 8, 32, .is_normalized = true}),
                            x = on_gpu(context, 0, &host);
        orthic_newton_schulz_options options = orthic_newton_schulz_defaults();
        options.is_normalized = true;
        const stand_in_controls *seen = the_stand_in();
        assert_ok(orthic_newton_schulz(context, &x, &x, &options, &error));
        /* Runs of two and three steps have 5 and 9 small products, 2 long ones and a diagonal. */
        assert_int_equal(seen->batched_products, dtype == ORTHIC_FLOAT16 ? 5 + 9 + 2 * 3 : 5 * 3);
        assert_true(seen->single_products == 0 && seen->waits == 0);
    }
    release_copies(context);
}

TEST(a_nan_stays_in_its_matrix_and_wrong_arguments_are_named) {
    const orthic_tensor host = random_batch((iteration_case){ORTHIC_FLOAT32, 2, 3, 4, .scale = 1});
    *(float *)host.data = INFINITY;
    orthic_tensor x = on_gpu(context, 0, &host);
    assert_ok(orthic_newton_schulz(context, &x, &x, NULL, &error));
    copy_back(context, &x, &host);
    for (int i = 0; i < 24; i++)
        assert_int_equal(!isnan(((float *)host.data)[i]), i >= 12);
    assert_fails(orthic_newton_schulz(context, &x, &host, NULL, &error), ORTHIC_INVALID,
                 "out is on the CPU, but x is on cuda:0");
    const orthic_tensor turned = orthic_transposed(x);
    assert_fails(orthic_newton_schulz(context, &turned, &turned, NULL, &error), ORTHIC_INVALID,
                 "must be dense");
    orthic_newton_schulz_options options = orthic_newton_schulz_defaults();
    options.form = ORTHIC_FORM_GRAM, x.dtype = ORTHIC_BFLOAT16;
    assert_fails(orthic_newton_schulz(context, &x, &x, &options, &error), ORTHIC_INVALID,
                 "Gram form");
    x = (orthic_tensor){x.data, ORTHIC_FLOAT16, ORTHIC_CUDA, 0, 2, {65536, 32768}, {32768, 1}};
    assert_fails(orthic_newton_schulz(context, &x, &x, NULL, &error), ORTHIC_INVALID,
                 "cuBLAS takes at most");
    release_copies(context);
}
