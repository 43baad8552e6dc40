#include <math.h>
#include <string.h>

#include "base/dtypes/half.h"
#include "base/tensor.h"
#include "orthic/orthic.h"
#include "support/tensors.h"

/* All matrices are [rows, width], in any layout. The optional ones may be empty views. */
typedef struct {
    bool centered;
    double epsilon;
    orthic_tensor x, residual, weight, bias, dy, dsum;
} norm_inputs;

typedef struct {
    orthic_tensor y, sum, mean, deviation, dx, dweight, dbias;
} norm_outputs;

static norm_inputs inputs_of(orthic_tensor x, bool centered) {
    const orthic_dtype sums = x.dtype == ORTHIC_FLOAT64 ? x.dtype : ORTHIC_FLOAT32;
    return (norm_inputs){centered,
                         1e-5,
                         x,
                         .weight = random_vector(sums, x.shape[1]),
                         .bias = random_vector(sums, x.shape[1]),
                         .dy = random_like(&x)};
}

static norm_outputs compute(orthic_context *on, const norm_inputs *in) {
    const orthic_tensor *x = &in->x;
    const orthic_dtype sums = x->dtype == ORTHIC_FLOAT64 ? x->dtype : ORTHIC_FLOAT32;
    const orthic_dtype weights = in->weight.rank ? in->weight.dtype : sums;
    norm_outputs out = {random_like(x),
                        in->residual.rank ? random_like(x) : (orthic_tensor){0},
                        random_vector(sums, x->shape[0]),
                        random_vector(sums, x->shape[0]),
                        random_like(x),
                        random_vector(weights, x->shape[1]),
                        random_vector(weights, x->shape[1])};
    const orthic_norm_options o = {sizeof o,  in->epsilon,   -1,
                                   1,         &in->residual, &out.sum,
                                   &in->dsum, &out.mean,     &out.deviation};
    assert_ok((in->centered ? orthic_layer_norm : orthic_rms_norm)(on, x, &in->weight, &in->bias,
                                                                   &out.y, &o, &error));
    assert_ok((in->centered ? orthic_layer_norm_backward : orthic_rms_norm_backward)(
        on, x, &in->weight, &in->dy, &out.dx, &out.dweight, &out.dbias, &o, &error));
    return out;
}

static double *doubles_or(const orthic_tensor *tensor, int64_t count, double absent) {
    double *values = tensor->rank ? doubles_of(tensor) : zero_doubles(count);
    for (int64_t i = 0; !tensor->rank && i < count; i++)
        values[i] = absent;
    return values;
}

/* Against plain loops, which take x in a `unit` that keeps its squares in range. */
static void check_in_unit(const norm_inputs *in, double unit) {
    const int64_t rows = in->x.shape[0], width = in->x.shape[1], count = rows * width;
    const norm_outputs out = compute(context, in), alone = compute(single, in);
    double *x = doubles_of(&in->x), *residual = doubles_or(&in->residual, count, 0);
    if (in->residual.rank) {
        for (int64_t i = 0; i < count; i++)
            x[i] += residual[i];
        assert_tensor_close(&out.sum, x);
        x = doubles_of(&out.sum);
    }
    const double *weight = doubles_or(&in->weight, width, 1),
                 *bias = doubles_or(&in->bias, width, 0), *dy = doubles_of(&in->dy),
                 *got_mean = doubles_of(&out.mean);
    double *y = zero_doubles(count), *dx = doubles_or(&in->dsum, count, 0),
           *n = zero_doubles(width), *mean = zero_doubles(rows), *deviation = zero_doubles(rows),
           *dweight = zero_doubles(width), *dbias = zero_doubles(width);
    for (int64_t r = 0, at = 0; r < rows; r++, at += width) {
        double variance = in->epsilon / unit / unit, g_mean = 0, along = 0;
        for (int64_t j = 0; in->centered && j < width; j++)
            mean[r] += x[at + j] / (double)width;
        for (int64_t j = 0; j < width; j++)
            variance += pow(x[at + j] / unit - mean[r] / unit, 2) / (double)width;
        deviation[r] = sqrt(variance) * unit;
        for (int64_t j = 0; j < width; j++) {
            n[j] = (x[at + j] / unit - mean[r] / unit) / sqrt(variance);
            y[at + j] = n[j] * weight[j] + bias[j];
            dweight[j] += dy[at + j] * n[j], dbias[j] += dy[at + j];
            g_mean += in->centered * dy[at + j] * weight[j] / (double)width;
            along += dy[at + j] * weight[j] * n[j] / (double)width;
        }
        for (int64_t j = 0; j < width; j++)
            dx[at + j] += (dy[at + j] * weight[j] - g_mean - n[j] * along) / deviation[r];
        assert_near(got_mean[r], mean[r], 1e-6 * (fabs(mean[r]) + deviation[r]));
    }
    const orthic_tensor *got[] = {&out.y, &out.deviation, &out.dx, &out.dweight, &out.dbias},
                        *same[] = {&alone.y, &alone.deviation, &alone.dx, &alone.dweight,
                                   &alone.dbias};
    const double *expected[] = {y, deviation, dx, dweight, dbias};
    for (int i = 0; i < COUNT_OF(got); i++) {
        assert_tensor_close(got[i], expected[i]);
        assert_same_values(got[i], same[i]);
    }
}

static void check(norm_inputs in) { check_in_unit(&in, 1); }

KERNEL_TEST(every_dtype_matches_float64_at_ragged_widths) {
    int variant = 0;
    for (int64_t width = 7; width < 1200; width += 1 + width / 2)
        for (orthic_dtype dtype = 0; dtype <= ORTHIC_FLOAT64; dtype++, variant += 7) {
            norm_inputs in = inputs_of(random_matrix(dtype, 3 + variant % 37, width, variant % 3),
                                       variant / 4 % 2);
            if (variant % 5 == 0)
                in.weight = (orthic_tensor){0};
            if (variant % 5 == 1)
                in.weight = random_vector(dtype, width), in.bias = (orthic_tensor){0};
            if (variant % 3 == 1)
                in.residual = random_like(&in.x), in.dsum = random_like(&in.x);
            check(in);
            release_arrays();
        }
}

/* `single` neither prefetches nor streams, and must get the same bits. */
KERNEL_TEST(streaming_is_right_at_any_offset_from_the_inputs) {
    enum { PAGE = 4096 };
    static const int64_t offsets[] = {0, 16, 64, PAGE - 64}, shapes[][2] = {{301, 128}, {13, 2304}};
    const int64_t prefetch_bytes = context->prefetch_bytes, stream_bytes = context->stream_bytes;
    context->prefetch_bytes = context->stream_bytes = 0;
    for (int i = 0; i < 3 * COUNT_OF(offsets) * COUNT_OF(shapes); i++) {
        const int64_t *shape = shapes[i / 3 % 2];
        norm_inputs in = inputs_of(random_matrix(i % 3, shape[0], shape[1], 0), i % 5);
        if (i % 4 == 1)
            in.bias = (orthic_tensor){0}, in.dsum = random_like(&in.x);
        const norm_outputs expected = compute(single, &in);
        orthic_tensor out = in.x;
        char *room = guarded_bytes(tensor_count(&out) * dtype_bytes(out.dtype) + PAGE);
        out.data =
            room + ((uintptr_t)in.x.data + (uintptr_t)offsets[i / 6] - (uintptr_t)room) % PAGE;
        const orthic_tensor dweight = random_like(&in.weight), dbias = random_like(&in.weight);
        orthic_norm_options o = orthic_norm_defaults();
        o.dsum = &in.dsum;
        assert_ok((in.centered ? orthic_layer_norm : orthic_rms_norm)(context, &in.x, &in.weight,
                                                                      &in.bias, &out, &o, &error));
        assert_same_values(&out, &expected.y);
        assert_ok((in.centered ? orthic_layer_norm_backward : orthic_rms_norm_backward)(
            context, &in.x, &in.weight, &in.dy, &out, &dweight, &dbias, &o, &error));
        assert_same_values(&out, &expected.dx);
        assert_same_values(&dweight, &expected.dweight);
        assert_same_values(&dbias, &expected.dbias);
        if (i < 6)
            check(in);
        release_arrays();
    }
    context->prefetch_bytes = prefetch_bytes, context->stream_bytes = stream_bytes;
}

KERNEL_TEST(columns_and_every_second_element_can_be_rows) {
    for (orthic_dtype dtype = 0; dtype <= ORTHIC_FLOAT64; dtype++) {
        norm_inputs in = inputs_of(orthic_transposed(random_matrix(dtype, 19, 70, 1)), true);
        in.residual = random_matrix(dtype, 70, 38, 0), in.weight = random_vector(dtype, 38);
        in.residual.shape[1] = in.weight.shape[0] = 19,
        in.residual.strides[1] = in.weight.strides[0] = 2;
        in.dy.strides[0] = 0;
        check(in);
    }
}

TEST(any_axes_can_be_normalized) {
    const int64_t shape[] = {2, 3, 4, 5};
    const orthic_tensor x = orthic_dense(random_floats(120), ORTHIC_FLOAT32, 4, shape),
                        y = random_like(&x);
    orthic_norm_options o = orthic_norm_defaults();
    o.axis = -3, o.axis_count = 2, o.epsilon = 0;
    assert_ok(orthic_rms_norm(context, &x, NULL, NULL, &y, &o, &error));
    const double *values = doubles_of(&x);
    double *expected = zero_doubles(120);
    for (int i = 0; i < 120; i++) {
        double squares = 0;
        for (int j = 0; j < 12; j++)
            squares += pow(values[i / 60 * 60 + j * 5 + i % 5], 2);
        expected[i] = values[i] / sqrt(squares / 12);
    }
    assert_tensor_close(&y, expected);
}

static orthic_tensor changed_rows(orthic_dtype dtype, int64_t width, int64_t every, double factor,
                                  double shift) {
    const orthic_tensor x = random_matrix(dtype, 9, width, 0);
    double *values = doubles_of(&x);
    for (int64_t i = 0; i < 9 * width; i++)
        values[i] = i / width % every ? values[i] : values[i] * factor + shift;
    set_doubles(&x, values);
    return x;
}

KERNEL_TEST(a_large_mean_or_an_outlier_costs_no_accuracy) {
    const orthic_tensor steps = orthic_matrix((float[]){40000, 40001, 40002, 40003}, 1, 4);
    assert_ok(orthic_layer_norm(context, &steps, NULL, NULL, &steps, NULL, &error));
    assert_close(steps.data, ((double[]){-1.341635, -0.447212, 0.447212, 1.341635}), 4, 1e-6);
    static const double shifts[] = {2.8, 30, 1e4, 1e6};
    for (int i = 0; i < COUNT_OF(shifts); i++)
        check(inputs_of(changed_rows(ORTHIC_FLOAT32, 500 + 4 * i, 1 + i % 2, 1, shifts[i]), true));
    check(inputs_of(changed_rows(ORTHIC_BFLOAT16, 64, 2, 1, 100), true));
    const orthic_tensor outlier = random_matrix(ORTHIC_FLOAT32, 1, 300000, 0);
    *(float *)outlier.data = 1e6f;
    check(inputs_of(outlier, true));
}

/* A block is written while the next is measured, unless it has such a row. */
KERNEL_TEST(a_few_hard_rows_may_lie_among_many_blocks) {
    for (int i = 0; i < 4; i++) {
        const int64_t rows = 203, width = i % 2 ? 48 : 211;
        norm_inputs in = inputs_of(random_matrix(ORTHIC_FLOAT32, rows, width, 0), true);
        float *x = in.x.data;
        for (int64_t j = 0; j < width; j++)
            x[40 * width + j] += 1e4f, x[130 * width + j] *= 1e20f, x[(rows - 1) * width + j] += 30;
        if (i >= 2)
            in.residual = random_like(&in.x), in.dsum = random_like(&in.x);
        check(in);
        release_arrays();
    }
}

KERNEL_TEST(huge_and_tiny_rows_are_normalized) {
    const struct {
        orthic_dtype dtype;
        int64_t every;
        double unit;
    } cases[] = {{ORTHIC_FLOAT32, 1, 1e20},  {ORTHIC_FLOAT32, 4, 1e20},
                 {ORTHIC_BFLOAT16, 1, 1e30}, {ORTHIC_FLOAT32, 1, 1e-25},
                 {ORTHIC_FLOAT64, 1, 1e200}, {ORTHIC_FLOAT64, 1, 1e-200}};
    for (int i = 0; i < 2 * COUNT_OF(cases); i++) {
        const double unit = cases[i / 2].unit;
        norm_inputs in =
            inputs_of(changed_rows(cases[i / 2].dtype, 32, cases[i / 2].every, unit, 0), i % 2);
        in.epsilon = unit < 1 ? 0 : 1e-5;
        check_in_unit(&in, unit);
    }
}

KERNEL_TEST(a_tiny_gradient_of_wide_spread_rows_is_right) {
    norm_inputs in = inputs_of(changed_rows(ORTHIC_FLOAT32, 64, 1, 1e8, 0), true);
    in.dy = changed_rows(ORTHIC_FLOAT32, 64, 1, 1e-22, 0);
    check(in);
}

KERNEL_TEST(a_constant_row_gives_exactly_the_bias) {
    static const double values[] = {14, 1234, 1e6, 0.1, 1e-3, 1e-25, 1e30};
    for (orthic_dtype dtype = 0; dtype <= ORTHIC_FLOAT64; dtype++)
        for (int i = 0; i < 2 * COUNT_OF(values); i++) {
            const int64_t width = i % 2 ? 1 : 77;
            const double value = dtype == ORTHIC_FLOAT16 ? fmin(6e4, values[i / 2]) : values[i / 2];
            norm_inputs in = inputs_of(changed_rows(dtype, width, 1, 0, value), true);
            in.bias = random_vector(dtype, width);
            const norm_outputs out = compute(context, &in);
            const size_t bytes = (size_t)width * sizeof(double);
            assert_memory_equal(doubles_of(&out.y) + 8 * width, doubles_of(&in.bias), bytes);
            assert_memory_equal(doubles_of(&out.dweight), zero_doubles(width), bytes);
            assert_true(width > 1 || *doubles_of(&out.dx) == 0);
            release_arrays();
        }
}

KERNEL_TEST(a_nan_stays_in_its_row_and_changes_no_other) {
    const norm_inputs in = inputs_of(random_matrix(ORTHIC_FLOAT32, 4, 32, 0), true);
    const norm_outputs clean = compute(context, &in);
    ((float *)in.x.data)[40] = NAN;
    const norm_outputs out = compute(context, &in);
    for (int i = 0; i < 256; i++) {
        const float got = ((float *)(i < 128 ? out.y : out.dx).data)[i % 128];
        assert_true(i % 128 / 32 == 1
                        ? isnan(got)
                        : got == ((float *)(i < 128 ? clean.y : clean.dx).data)[i % 128]);
    }
}

/* Constant rows give the bias, so this shows how any float is rounded. */
KERNEL_TEST(sixteen_bit_results_are_rounded_to_nearest_even) {
    enum { COUNT = 1 << 14 };
    const orthic_tensor bias = random_vector(ORTHIC_FLOAT32, COUNT);
    float *values = bias.data;
    for (uint32_t i = 0; i < COUNT; i++) /* every exponent, on and beside ties of both formats */
        values[i] = bits_float((i << 18 | (i % 7 == 0) << 16 | 0x800000) +
                               (i % 2 ? 0x8000 : 0x1000) + i % 3 - 1);
    values[0] = bits_float(0x7fffffff);
    for (orthic_dtype dtype = ORTHIC_BFLOAT16; dtype <= ORTHIC_FLOAT16; dtype++) {
        const orthic_tensor x = random_vector(dtype, COUNT), expected = random_like(&x);
        memset(x.data, 0, (size_t)2 * COUNT);
        assert_ok(orthic_layer_norm(context, &x, NULL, &bias, &x, NULL, &error));
        tensor_store(&expected, 0, COUNT, values);
        assert_same_values(&x, &expected);
    }
}

KERNEL_TEST(outputs_may_be_inputs) {
    norm_inputs in = inputs_of(random_matrix(ORTHIC_FLOAT32, 5, 48, 0), true);
    in.residual = random_like(&in.x), in.dsum = random_like(&in.x);
    const norm_outputs apart = compute(context, &in);
    const orthic_tensor y = random_like(&in.x);
    orthic_norm_options o = orthic_norm_defaults();
    o.residual = &in.residual, o.dsum = &in.dsum;
    assert_ok(orthic_layer_norm(context, &in.x, &in.weight, &in.bias, &y, &o, &error));
    assert_same_values(&y, &apart.y);
    o.sum = &in.residual;
    assert_ok(orthic_layer_norm(context, &in.x, &in.weight, &in.bias, &in.x, &o, &error));
    assert_ok(orthic_layer_norm_backward(context, &in.x, &in.weight, &in.dy, &in.dy, NULL, NULL, &o,
                                         &error));
    assert_same_values(&in.x, &apart.y);
    assert_same_values(&in.dy, &apart.dx);
}

TEST(no_rows_give_zero_gradients) {
    const norm_inputs in = inputs_of(random_matrix(ORTHIC_BFLOAT16, 0, 6, 0), true);
    const norm_outputs out = compute(context, &in);
    assert_memory_equal(out.dweight.data, zero_doubles(3), 24);
    assert_memory_equal(out.dbias.data, zero_doubles(3), 24);
    const norm_inputs narrow = inputs_of(random_matrix(ORTHIC_FLOAT32, 2, 0, 0), true);
    assert_true(isnan(((float *)compute(context, &narrow).mean.data)[1]));
}

static void assert_refused(const orthic_tensor *x, const orthic_tensor *weight,
                           const orthic_tensor *y, const orthic_norm_options *o,
                           const char *words) {
    assert_fails(orthic_layer_norm(context, x, weight, NULL, y, o, &error), ORTHIC_INVALID, words);
}

TEST(what_does_not_fit_is_named_with_its_other_side) {
    const orthic_tensor x = random_matrix(ORTHIC_FLOAT32, 4, 6, 0), y = random_like(&x),
                        five = random_vector(ORTHIC_FLOAT32, 5),
                        half = random_vector(ORTHIC_FLOAT16, 6),
                        upper = orthic_matrix(x.data, 3, 6),
                        lower = orthic_matrix((float *)x.data + 6, 3, 6),
                        in_y = orthic_dense(y.data, ORTHIC_FLOAT32, 1, (int64_t[]){6}),
                        doubles = random_matrix(ORTHIC_FLOAT64, 4, 6, 0);
    assert_refused(&x, &five, &y, NULL,
                   "weight has shape [5], but x, of shape [4, 6], is normalized over [6]");
    assert_refused(&x, &half, &y, NULL, "weight is float16, but x is float32");
    assert_refused(&x, NULL, &doubles, NULL, "y is float64, but x is float32");
    assert_refused(&upper, NULL, &y, NULL, "y has shape [4, 6], but x has [3, 6]");
    assert_refused(&upper, NULL, &lower, NULL, "y and x overlap");
    assert_refused(&x, &in_y, &y, NULL, "weight and y overlap");
    assert_refused(&x, NULL, NULL, NULL, "y is NULL");
    orthic_norm_options o[] = {{.epsilon = -1},
                               {.axis = 2, .axis_count = 1},
                               {.axis = 1, .axis_count = 1, .mean = &five},
                               {.axis = 1, .axis_count = 1, .sum = &y},
                               {.axis = 1, .axis_count = 1, .residual = &x, .sum = &y}};
    const char *words[] = {"epsilon is -1", "axis is 2", "needs 4 dense elements of float32",
                           "residual is not", "sum and y overlap"};
    for (int i = 0; i < COUNT_OF(o); i++) {
        o[i].struct_size = sizeof *o;
        assert_refused(&x, NULL, &y, &o[i], words[i]);
    }
    o[4].sum = NULL;
    assert_fails(orthic_rms_norm_backward(context, &x, NULL, &x, &y, NULL, NULL, &o[4], &error),
                 ORTHIC_INVALID, "not sum");
    assert_fails(orthic_gram(context, &doubles, &y, &error), ORTHIC_INVALID, "x is float64");
}
