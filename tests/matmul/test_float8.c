#include <math.h>

#include "ops/linear/linear.h"
#include "orthic/float8.h"
#include "support/reference.h"

#define E4M3 ORTHIC_FLOAT8_E4M3
#define E5M2 ORTHIC_FLOAT8_E5M2

static int largest_code(orthic_dtype dtype) { return dtype == E4M3 ? 0x7e : 0x7b; }

static double value_of(orthic_dtype dtype, int code) {
    const int bits = dtype == E4M3 ? 3 : 2, bias = dtype == E4M3 ? 7 : 15, rest = code & 0x7f;
    const int exponent = rest >> bits, mantissa = rest & ((1 << bits) - 1);
    if (rest > largest_code(dtype))
        return rest == 0x7c && dtype == E5M2 ? (code & 0x80 ? -INFINITY : INFINITY) : NAN;
    return (code & 0x80 ? -1 : 1) *
           ldexp(mantissa + (exponent ? 1 << bits : 0), (exponent ? exponent : 1) - bias - bits);
}

static int nearest_code(orthic_dtype dtype, double x) {
    int code = 0;
    for (int step = 64; step > 0; step /= 2)
        if (code + step <= largest_code(dtype) && value_of(dtype, code + step) <= fabs(x))
            code += step;
    const double middle = (value_of(dtype, code) + value_of(dtype, code + 1)) / 2;
    code += code < largest_code(dtype) && (fabs(x) > middle || (fabs(x) == middle && code % 2));
    return code | (signbit(x) ? 0x80 : 0);
}

static orthic_tensor codes_of(orthic_dtype dtype, int64_t rows, int64_t cols) {
    return orthic_dense(guarded_bytes(rows * cols), dtype, 2, (int64_t[]){rows, cols});
}

static const uint8_t *encoded(orthic_dtype dtype, const float *values, int64_t count) {
    const orthic_tensor x = orthic_matrix(copied_floats(values, count), 1, count),
                        q = codes_of(dtype, 1, count);
    assert_ok(orthic_float8_encode(context, &x, NULL, &q, &error));
    return q.data;
}

KERNEL_TEST(every_code_and_every_tie) {
    for (orthic_dtype dtype = E4M3; dtype <= E5M2; dtype++) {
        const orthic_tensor q = codes_of(dtype, 1, 256),
                            x = orthic_matrix(filled_floats(256, 5), 1, 256);
        for (int code = 0; code < 256; code++)
            ((uint8_t *)q.data)[code] = (uint8_t)code;
        assert_ok(orthic_float8_decode(context, &q, NULL, &x, &error));
        for (int code = 0; code < 256; code++) {
            const float value = ((float *)x.data)[code],
                        middle = (float)(value + value_of(dtype, code + 1)) / 2;
            assert_true(isnan(value) ? isnan(value_of(dtype, code))
                                     : value == value_of(dtype, code));
            const float near[] = {value, middle, nextafterf(middle, 0),
                                  nextafterf(middle, 2 * middle)};
            const uint8_t *codes = encoded(dtype, near, 4);
            assert_true(isnan(value) ? isnan(value_of(dtype, *codes)) : *codes == code);
            for (int i = 1; i < 4 && (code & 0x7f) < largest_code(dtype); i++)
                assert_int_equal(codes[i], nearest_code(dtype, near[i]));
        }
    }
}

KERNEL_TEST(large_values_saturate_unless_they_are_infinite) {
    const float x[] = {448, 464, 465, 1000, -1000, 3e38f, INFINITY, -INFINITY, 1e-40f};
    assert_memory_equal(encoded(E4M3, x, 9), "\x7e\x7e\x7e\x7e\xfe\x7e\x7f\xff", 9);
    assert_memory_equal(encoded(E5M2, x + 5, 4), "\x7b\x7c\xfc", 4);
}

KERNEL_TEST(scales_are_those_of_torchao) {
    static const float largest[] = {1, -3, 1000, 0, 1e-44f, 1.75f + 0x1p-23f, NAN, INFINITY};
    static const float plain[] = {448, 149.33333f, 0.448f, 4.48e14f, 4.48e14f, 255.99998f},
                       powers[] = {256, 128, 0.25f, 0x1p48f, 0x1p48f, 256};
    for (int i = 0; i < 4; i++) {
        orthic_tensor x = orthic_matrix(filled_floats(16, 0), 8, 2),
                      scales = orthic_matrix(filled_floats(8, -1), 8, 1);
        if (i % 2)
            x.strides[0] = 1, x.strides[1] = 8;
        for (int row = 0; row < 8; row++)
            ((float *)x.data)[row * x.strides[0]] = largest[row];
        assert_ok(orthic_float8_scales(context, &x, E4M3, i / 2, &scales, &error));
        assert_same_bits(scales.data, i / 2 ? powers : plain, 6);
        assert_true(!(((float *)scales.data)[6] > 0) && !(((float *)scales.data)[7] > 0));
    }
}

/* x [rows, depth] as the recipe's table rounds it. */
static double *rounded(matrix x, int64_t rows, int64_t depth, orthic_dtype dtype, bool is_rowwise,
                       bool powers_of_two) {
    double *out = zero_doubles(rows * depth), *largest = zero_doubles(rows);
    for (int64_t i = 0; i < rows * depth; i++) {
        double *own = &largest[is_rowwise ? i / depth : 0];
        *own = fmax(*own, fabs(out[i] = ((float *)x.data)[i / depth * x.row + i % depth * x.col]));
    }
    for (int64_t i = 0; i < rows * depth && dtype != ORTHIC_FLOAT32; i++) {
        float scale =
            (float)(value_of(dtype, largest_code(dtype)) / largest[is_rowwise ? i / depth : 0]);
        scale = powers_of_two ? exp2f(floorf(log2f(scale))) : scale;
        out[i] = value_of(dtype, nearest_code(dtype, (float)out[i] * scale)) / scale;
    }
    return out;
}

/* x is [rows, depth]. */
static double *rounded_by_blocks(matrix x, int64_t rows, int64_t depth) {
    double *out = zero_doubles(rows * depth);
    for (int64_t row = 0; row < rows; row++)
        for (int64_t first = 0; first < depth; first += 32) {
            const int64_t end = min_i64(depth, first + 32);
            double scale = 0x1p-126;
            for (int64_t i = first; i < end; i++)
                while (fabsf(*(float *)matrix_element(&x, row, i)) > 448 * scale)
                    scale *= 2;
            for (int64_t i = first; i < end; i++) {
                const double scaled = *(float *)matrix_element(&x, row, i) / scale;
                out[row * depth + i] = value_of(E4M3, nearest_code(E4M3, scaled)) * scale;
            }
        }
    return out;
}

typedef enum { OF_Y, OF_DX, OF_DWEIGHT } product_role;

/* a[m, k] b[n, k]' in float64, of the operands as the recipe rounds them for that product. */
static double *recipe_product(precision_kind precision, product_role role, matrix a, matrix b,
                              int64_t m, int64_t n, int64_t k) {
    const bool is_rowwise = precision != PRECISION_FLOAT8_TENSORWISE,
               is_mixed = precision == PRECISION_FLOAT8_ROWWISE_WITH_GW_HP;
    const orthic_dtype of_b = is_mixed && role == OF_DWEIGHT ? ORTHIC_FLOAT32 : E4M3,
                       of_a = !is_rowwise && role != OF_Y ? E5M2 : of_b;
    const double *left = precision == PRECISION_MXFP8
                             ? rounded_by_blocks(a, m, k)
                             : rounded(a, m, k, of_a, is_rowwise, is_rowwise),
                 *right = precision == PRECISION_MXFP8
                              ? rounded_by_blocks(b, n, k)
                              : rounded(b, n, k, of_b, is_rowwise && !(is_mixed && role == OF_DX),
                                        is_rowwise);
    return reference_product(left, reference_transpose(right, n, k), m, n, k);
}

/* Rows and columns of very different sizes, so that it matters which share a scale. */
static float *uneven(int64_t rows, int64_t cols) {
    float *x = random_floats(rows * cols);
    for (int64_t i = 0; i < rows * cols; i++)
        x[i] *= (i / cols % 7 ? 1e-4f : 1) * (i % cols % 5 ? 1e-2f : 1);
    return x;
}

/* Of dense matrices. x and dy have m rows. */
static void check_both_passes(precision_kind p, matrix x, matrix w, matrix dy, int64_t m) {
    const int64_t k = x.row, n = dy.row;
    float *y = filled_floats(m * n, NAN), *dx = filled_floats(m * k, NAN),
          *dw = filled_floats(n * k, NAN);
    const linear_problem layer = {.rows = m,
                                  .inputs = k,
                                  .outputs = n,
                                  .x = x,
                                  .y = by_rows(y, n),
                                  .weight = w,
                                  .precision = p};
    assert_ok(scratch_reserve(&context->scratch, linear_scratch_bytes(&layer, true), &error));
    linear_forward(context, &layer, overwrite());
    linear_backward(context, &layer,
                    &(linear_gradients){
                        .dy = dy, .dx = by_rows(dx, k), .dx_epilogue = overwrite(), .dweight = dw});
    assert_close(y, recipe_product(p, OF_Y, x, w, m, n, k), m * n, 3e-6);
    assert_close(dx, recipe_product(p, OF_DX, dy, transposed(w), m, k, n), m * k, 3e-6);
    assert_close(dw, recipe_product(p, OF_DWEIGHT, transposed(dy), transposed(x), n, k, m), n * k,
                 3e-6);
    release_arrays();
}

KERNEL_TEST(the_recipes_cast_each_operand_as_torchao_does) {
    static const int64_t shapes[][3] = {{1, 1, 1}, {53, 7, 19}, {9, 530, 70}};
    for (int i = 0; i < 3 * COUNT_OF(shapes); i++) {
        const int64_t m = shapes[i / 3][0], k = shapes[i / 3][1], n = shapes[i / 3][2];
        const matrix x = by_rows(uneven(m, k), k), w = by_rows(uneven(n, k), k),
                     dy = by_rows(uneven(m, n), n);
        check_both_passes(PRECISION_FLOAT8_TENSORWISE + i % 3, x, w, dy, m);
    }
}

KERNEL_TEST(mxfp8_has_a_scale_for_every_32_values_of_each_sum) {
    static const int64_t shapes[][3] = {{1, 1, 1}, {1, 40, 3}, {70, 1, 33}, {53, 300, 64}};
    for (int i = 0; i < COUNT_OF(shapes); i++) {
        const int64_t m = shapes[i][0], k = shapes[i][1], n = shapes[i][2];
        const matrix x = by_rows(uneven(m, k), k), w = by_rows(uneven(n, k), k),
                     dy = by_rows(uneven(m, n), n);
        for (int64_t j = 0; j < m * k; j++) /* a scale for a whole row would lose these blocks */
            ((float *)x.data)[j] *= j % k / 32 % 2 ? 1e-7f : 1;
        for (int64_t j = 0; j < n * k; j++)
            ((float *)w.data)[j] *= j % k / 32 % 2 ? 1e7f : 1;
        check_both_passes(PRECISION_MXFP8, x, w, dy, m);
    }
}

/* `got` must be the product plus the addend, whose rows are `stride` apart. */
static void check_sum(const float *got, double *product, const float *addend, int64_t stride,
                      int64_t rows, int64_t cols) {
    for (int64_t i = 0; i < rows * cols; i++)
        product[i] += addend[i / cols * stride + i % cols];
    assert_close(got, product, rows * cols, 3e-6);
}

/* Values of a few bits, so that x * gain + bias is exact with or without a fused multiply-add. */
static float *sixteenths(int64_t count) {
    float *values = random_floats(count);
    for (int64_t i = 0; i < count; i++)
        values[i] = roundf(16 * values[i]) / 16;
    return values;
}

/* As a model uses a layer: experts with scales of their own, a bias, an input that was saved before
 * its norm's gain, and gradients that are added to earlier ones. */
KERNEL_TEST(every_recipe_keeps_each_term_of_a_grouped_layer) {
    static const int64_t lengths[] = {37, 0, 5}, groups = 3, m = 42, k = 45, n = 35;
    for (precision_kind p = PRECISION_FLOAT8_TENSORWISE; p < PRECISION_COUNT; p++) {
        const float *old_dx = random_floats(m * k), *old_dweight = random_floats(groups * n * k);
        linear_problem layer = {.rows = m,
                                .inputs = k,
                                .outputs = n,
                                .x = by_rows(sixteenths(m * k), k),
                                .y = by_rows(filled_floats(m * n, NAN), n),
                                .weight = by_rows(random_floats(groups * n * k), k),
                                .bias = random_floats(groups * n),
                                .precision = p,
                                .lengths = lengths,
                                .groups = groups};
        layer.weight.step = n * k;
        const linear_gradients g = {.dy = by_rows(random_floats(m * n), n),
                                    .dx = by_rows(filled_floats(m * k, NAN), k),
                                    .dx_epilogue = add_to(old_dx, k),
                                    .dweight = copied_floats(old_dweight, groups * n * k),
                                    .accumulate = true,
                                    .x_gain = sixteenths(k),
                                    .x_bias = sixteenths(k)};
        float *input = copied_floats(layer.x.data, m * k);
        for (int64_t i = 0; i < m * k; i++)
            input[i] = input[i] * g.x_gain[i % k] + g.x_bias[i % k];
        assert_ok(scratch_reserve(&context->scratch, linear_scratch_bytes(&layer, true), &error));
        linear_forward(context, &layer, overwrite());
        linear_backward(context, &layer, &g);
        for (int64_t i = 0, row = 0; i < groups; row += lengths[i++]) {
            const int64_t rows = lengths[i];
            const matrix x = submatrix(layer.x, row, 0), dy = submatrix(g.dy, row, 0),
                         w = batch_member(layer.weight, i), gained = by_rows(input + row * k, k);
            check_sum(matrix_element(&layer.y, row, 0), recipe_product(p, OF_Y, x, w, rows, n, k),
                      layer.bias + i * n, 0, rows, n);
            check_sum(matrix_element(&g.dx, row, 0),
                      recipe_product(p, OF_DX, dy, transposed(w), rows, k, n), old_dx + row * k, k,
                      rows, k);
            check_sum(g.dweight + i * n * k,
                      recipe_product(p, OF_DWEIGHT, transposed(dy), transposed(gained), n, k, rows),
                      old_dweight + i * n * k, k, n, k);
        }
        release_arrays();
    }
}

KERNEL_TEST(mxfp8_at_the_edges_of_a_scale) {
    /* 448 keeps the scale 1, where 2^-9 is the least value. 449 doubles it, and that ties to 0. */
    static const float rows[][2] = {{448, 0x1p-9f},        {449, 0x1p-9f}, {0, 0},
                                    {1e-30f, 0x1.3p-100f}, {NAN, 1},       {INFINITY, 1}},
                       expected[] = {0x1p-9f, 0, 0, 0x1.4p-100f, NAN, NAN}, second[] = {0, 1};
    enum { ROWS = COUNT_OF(rows) };
    float *columns = filled_floats(2 * (int64_t)ROWS, 0);
    for (int i = 0; i < 2 * ROWS; i++)
        columns[i] = rows[i % ROWS][i / ROWS];
    const orthic_tensor layouts[] = {orthic_matrix((float *)rows, ROWS, 2),
                                     orthic_transposed(orthic_matrix(columns, 2, ROWS))},
                        b = orthic_matrix((float *)second, 2, 1);
    for (int layout = 0; layout < 2; layout++) {
        float *got = filled_floats(ROWS, 7);
        const orthic_tensor c = orthic_matrix(got, ROWS, 1);
        assert_ok(orthic_mxfp8_matmul(context, &layouts[layout], &b, &c, &error));
        for (int i = 0; i < ROWS; i++)
            assert_true(isnan(expected[i]) ? isnan(got[i]) : got[i] == expected[i]);
    }
}

TEST(wrong_arguments_are_named) {
    const orthic_tensor q = codes_of(E4M3, 2, 3), turned = orthic_transposed(q),
                        x = orthic_matrix(random_floats(6), 2, 3),
                        c = orthic_matrix(random_floats(4), 2, 2),
                        by_column = orthic_matrix(filled_floats(3, 1), 1, 3);
    assert_fails(orthic_float8_encode(context, &x, NULL, &x, &error), ORTHIC_INVALID,
                 "q is float32; it must have a float8 dtype");
    assert_fails(orthic_float8_encode(context, &q, NULL, &q, &error), ORTHIC_INVALID,
                 "x is float8_e4m3");
    assert_fails(orthic_float8_encode(context, &x, &c, &q, &error), ORTHIC_INVALID,
                 "scales has shape [2, 2]");
    assert_fails(orthic_float8_scales(context, &x, ORTHIC_FLOAT16, false, &by_column, &error),
                 ORTHIC_INVALID, "dtype is 2");
    assert_fails(orthic_float8_matmul(context, &q, &by_column, &turned, NULL, &c, &error),
                 ORTHIC_INVALID, "a_scales varies along the sum");
    assert_fails(orthic_float8_matmul(context, &q, NULL, &q, NULL, &c, &error), ORTHIC_INVALID,
                 "they must be [m, k]");
    assert_fails(orthic_mxfp8_matmul(context, &x, &turned, &c, &error), ORTHIC_INVALID,
                 "b is float8_e4m3");
    assert_fails(orthic_mxfp8_matmul(context, &x, &x, &c, &error), ORTHIC_INVALID,
                 "they must be [m, k]");
}
