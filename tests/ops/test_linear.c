/* A gated feed-forward over groups, in both passes. */
#include <math.h>

#include "base/dtypes/elements.h"
#include "matmul/segments.h"
#include "ops/linear/linear.h"
#include "support/reference.h"

enum { GROUPS = 4, ROWS = 3 + 0 + 70 + 25, HIDDEN = 41 };
static const int64_t lengths[GROUPS] = {3, 0, 70, 25};

static matrix random_rows(orthic_dtype dtype, int64_t rows, int64_t cols, double spread) {
    const float *values = random_floats(rows * cols);
    const matrix x = typed_rows(guarded_bytes(rows * cols * dtype_bytes(dtype)), dtype, cols);
    for (int64_t i = 0; i < rows * cols; i++)
        element_set(dtype, x.data, i, values[i] * spread);
    return x;
}

static double at(matrix x, int64_t i, int64_t j) {
    return element_get(x.dtype, x.data, i * x.row + j * x.col);
}

static void assert_matches(matrix x, int64_t rows, const double *expected, double tolerance) {
    assert_close(as_floats(x.data, rows * x.row, x.dtype), expected, rows * x.row, tolerance);
}

static linear_problem grouped(matrix x, matrix y, int64_t outputs, precision_kind precision) {
    matrix weight = random_rows(ORTHIC_FLOAT32, GROUPS * outputs, x.row, 1 / sqrt((double)x.row));
    weight.step = outputs * x.row;
    return (linear_problem){.rows = ROWS,
                            .inputs = x.row,
                            .outputs = outputs,
                            .x = x,
                            .y = y,
                            .weight = weight,
                            .precision = precision,
                            .lengths = lengths,
                            .groups = GROUPS};
}

typedef struct {
    double *h, *dz, *dweight;
} expected_results;

/* One hidden unit of one row, through both layers. */
static void add_unit(const linear_problem *up, const linear_problem *down, int64_t group,
                     int64_t row, int64_t unit, const expected_results *e) {
    const matrix w_up = batch_member(up->weight, group), w_down = batch_member(down->weight, group);
    const float *bias = up->bias + group * up->outputs;
    double z = bias[unit], factor = bias[HIDDEN + unit], dh = 0;
    for (int64_t i = 0; i < up->inputs; i++) {
        z += at(up->x, row, i) * at(w_up, unit, i);
        factor += at(up->x, row, i) * at(w_up, HIDDEN + unit, i);
        dh += at(down->y, row, i) * at(w_down, i, unit);
    }
    const double gate = 1 / (1 + exp(-z)), h = z * gate * factor;
    e->h[row * HIDDEN + unit] = h;
    e->dz[row * up->outputs + unit] = dh * factor * gate * (1 + z * (1 - gate));
    e->dz[row * up->outputs + HIDDEN + unit] = dh * z * gate;
    for (int64_t i = 0; i < up->inputs; i++)
        e->dweight[group * w_down.step + i * HIDDEN + unit] += at(down->y, row, i) * h;
}

static void check(int64_t width, precision_kind precision, double tolerance) {
    const orthic_dtype dtype =
        precision == PRECISION_BF16 || may_use_int8(precision) ? ORTHIC_BFLOAT16 : ORTHIC_FLOAT32;
    const matrix h = random_rows(dtype, ROWS, HIDDEN, NAN),
                 z = random_rows(dtype, ROWS, 2 * (int64_t)HIDDEN, NAN);
    linear_problem up = grouped(random_rows(dtype, ROWS, width, 1), h, z.row, precision);
    const linear_problem down =
        grouped(h, random_rows(ORTHIC_FLOAT32, ROWS, width, 1), width, precision);
    up.is_gated = true, up.bias = random_floats(GROUPS * z.row);
    if (is_float8(precision)) { /* so that it rounds only h, for the weight's gradient */
        round_to_four_bits(up.x.data, ROWS * width, -2);
        round_to_four_bits(down.y.data, ROWS * width, -2);
        round_to_four_bits(up.weight.data, GROUPS * up.weight.step, -4);
        round_to_four_bits(down.weight.data, GROUPS * down.weight.step, -4);
    }
    const expected_results e = {.h = zero_doubles(ROWS * h.row),
                                .dz = zero_doubles(ROWS * z.row),
                                .dweight = zero_doubles(GROUPS * width * HIDDEN)};
    for (int64_t group = 0, row = 0; group < GROUPS; group++)
        for (const int64_t end = row + lengths[group]; row < end; row++)
            for (int64_t unit = 0; unit < HIDDEN; unit++)
                add_unit(&up, &down, group, row, unit, &e);

    assert_ok(segments_reserve(context, GROUPS, &error));
    for (int i = 0; i < 2; i++)
        assert_ok(scratch_reserve(&context->scratch, linear_scratch_bytes(i ? &up : &down, true),
                                  &error));
    epilogue swiglu = {.alpha = 1,
                       .finish = FINISH_ACTIVATION,
                       .activation = ACTIVATION_SILU,
                       .z = z.data,
                       .factor = matrix_element(&z, 0, HIDDEN),
                       .z_stride = z.row};
    linear_forward(context, &up, swiglu);
    assert_matches(h, ROWS, e.h, tolerance);

    for (int64_t i = 0; i < ROWS * h.row; i++) /* the backward pass writes it again */
        element_set(dtype, h.data, i, NAN);
    swiglu.finish = FINISH_ACTIVATION_GRADIENT;
    float *dweight = filled_floats(GROUPS * width * HIDDEN, NAN);
    linear_backward(
        context, &down,
        &(linear_gradients){.dy = down.y, .dx = h, .dx_epilogue = swiglu, .dweight = dweight});
    assert_matches(z, ROWS, e.dz, tolerance);
    assert_close(dweight, e.dweight, GROUPS * width * HIDDEN,
                 is_float8(precision) ? 0.06 : tolerance);
    release_arrays();
}

KERNEL_TEST(grouped_swiglu_matches_float64) {
    for (int64_t width = 23; width < 2000; width += 1040) { /* the second sum has several blocks */
        check(width, PRECISION_FP32, 1e-5);
        check(width, PRECISION_INT16, 6e-4);
        check(width, PRECISION_BF16, 2e-2);
        check(width, PRECISION_INT8, 5e-2);
    }
    check(23, PRECISION_FLOAT8_ROWWISE, 1e-5);
    check(23, PRECISION_MXFP8, 1e-5);
}
