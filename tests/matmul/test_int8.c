/* Every int8 microkernel that this build and this processor can run, whatever the harness picks. */
#include <math.h>
#include <stdio.h>

#include "base/dtypes/elements.h"
#include "matmul/blocking.h"
#include "matmul/matmul.h"
#include "support/reference.h"

typedef struct {
    orthic_context *many, *one;
    int largest; /* of the integers */
} subject;

static void for_each_kernel(void (*check)(const subject *)) {
    static const unsigned subsets[] = {ALL_EXTRAS, EXTRA_VNNI | EXTRA_DOT, 0};
    for (int isa = 0; isa < ISA_COUNT; isa++) {
        if (!isa_available((isa_id)isa))
            continue;
        orthic_context_options options = orthic_context_defaults();
        options.isa = isa_name((isa_id)isa), options.threads = 3;
        subject s;
        assert_ok(orthic_context_create(&options, &s.many, &error));
        s.one = s.many->workers;
        const microkernel *last = NULL;
        for (int i = 0; i < COUNT_OF(subsets); i++) {
            allow_extras(s.many, subsets[i]);
            const microkernel *kernel = microkernel_of(s.many, FORMAT_INT8);
            s.largest = isa >= ISA_AVX2 && kernel == kernels_of(s.many)->gemm->int8 ? 90 : 127;
            if (kernel != last) {
                printf("  %s\n", kernel->instructions);
                check(&s);
                release_arrays();
            }
            last = kernel;
        }
        orthic_context_destroy(s.many);
    }
}

#define EACH_KERNEL_TEST(name)                    \
    static void check_##name(const subject *s);   \
    TEST(name) { for_each_kernel(check_##name); } \
    static void check_##name(const subject *s)

/* Dense [rows, depth], laid out by rows or by columns with a gap. */
static matrix laid_out(const float *values, int64_t rows, int64_t depth, bool is_transposed,
                       orthic_dtype dtype) {
    matrix x = is_transposed ? transposed(typed_rows(NULL, dtype, rows + 1))
                             : typed_rows(NULL, dtype, depth + 3);
    x.data = guarded_bytes(((rows - 1) * x.row + (depth - 1) * x.col + 1) * dtype_bytes(dtype));
    for (int64_t i = 0; i < rows * depth; i++)
        element_set(dtype, x.data, i / depth * x.row + i % depth * x.col, values[i]);
    return x;
}

typedef struct {
    int64_t m, n, k;
    const float *a, *b; /* [m, k] and [n, k] */
    int layouts;        /* a bit for each operand that is transposed */
    orthic_dtype dtype;
} product;

static float *multiplied(orthic_context *on, product p) {
    float *c = filled_floats(p.m * p.n, NAN);
    matmul(on, (matmul_problem){.m = p.m,
                                .n = p.n,
                                .k = p.k,
                                .a = laid_out(p.a, p.m, p.k, p.layouts & 1, p.dtype),
                                .b = transposed(laid_out(p.b, p.n, p.k, p.layouts & 2, p.dtype)),
                                .c = by_rows(c, p.n),
                                .epilogue = overwrite(),
                                .arithmetic = FORMAT_INT8});
    return c;
}

static double *exact_product(product p) {
    return reference_product(widened(p.a, p.m * p.k),
                             reference_transpose(widened(p.b, p.n * p.k), p.n, p.k), p.m, p.n, p.k);
}

/* The values whose rotation is `rotated`. Float32 holds them exactly if those are integers. */
static float *unrotated(const float *rotated, int64_t count) {
    float *values = filled_floats(count, 0);
    for (int64_t at = 0; at < count; at++) {
        const unsigned i = at % ROTATION_SIZE;
        for (unsigned j = 0; j < ROTATION_SIZE; j++)
            values[at] += (__builtin_parity(i & j) ^ __builtin_parity(i / 8 & i % 8) ? -1.0f : 1) *
                          rotated[at - i + j] / 8;
    }
    return values;
}

/* Each half rotation has one of the largest magnitude, so that all scales are 1. Without VNNI the
 * others must keep its norm down. */
static float *random_integers(const subject *s, int64_t count) {
    const float largest = (float)s->largest, most = s->largest == 127 ? largest : 26;
    float *values = random_floats(count);
    enum { HALF = ROTATION_SIZE / 2 };
    for (int64_t i = 0; i < count; i++)
        values[i] = i % HALF == i / HALF * 5 % HALF
                        ? copysignf(largest, values[i])
                        : fminf(most, fmaxf(-most, roundf(values[i] * most / 2)));
    return values;
}

EACH_KERNEL_TEST(sums_of_integers_are_exact) {
    static const int64_t shapes[][3] = {{1, 1, 64}, {7, 35, 192}, {67, 81, 128}, {9, 18, 1088}};
    for (int i = 0; i < 4 * COUNT_OF(shapes); i++) {
        product p = {
            .m = shapes[i / 4][0], .n = shapes[i / 4][1], .k = shapes[i / 4][2], .layouts = i % 4};
        p.a = random_integers(s, p.m * p.k), p.b = random_integers(s, p.n * p.k);
        const double *sums = exact_product(p);
        p.a = unrotated(p.a, p.m * p.k), p.b = unrotated(p.b, p.n * p.k);
        const float *c = multiplied(s->many, p);
        for (int64_t j = 0; j < p.m * p.n; j++)
            assert_near(c[j], sums[j], 0.25); /* the scales are rounded */
    }
}

/* With one scale for the row, the small halves would be rounded to a few bits. */
EACH_KERNEL_TEST(without_vnni_each_half_rotation_of_a_has_a_scale_of_its_own) {
    enum { M = 9, N = 20, K = 192 };
    if (s->largest == 127)
        return;
    float *a = random_integers(s, (int64_t)M * K);
    for (int i = 0; i < M * K; i++)
        a[i] /= i / 32 % 3 == 0 ? 1.0f : i / 32 % 3 == 1 ? 8.0f : 64.0f;
    product p = {.m = M, .n = N, .k = K, .a = a, .b = random_integers(s, (int64_t)N * K)};
    const double *sums = exact_product(p);
    p.a = unrotated(p.a, p.m * p.k), p.b = unrotated(p.b, p.n * p.k);
    assert_close(multiplied(s->many, p), sums, p.m * p.n, 1e-5);
}

/* Rows that are equal or opposite give the largest sums. Their rotations have 1 to 64 elements of
 * one magnitude, placed so that those meet in a step, in a lane of 16 bits, or in neither. */
EACH_KERNEL_TEST(the_largest_sums_neither_saturate_nor_overflow) {
    enum { K = 1024, ROWS = 2 * ROTATION_SIZE };
    float *rotated = filled_floats((int64_t)ROWS * K, 0);
    for (int i = 0; i < ROWS * K; i++) {
        const int row = i / K, place = row % 2 ? i % 16 * 4 + i % 64 / 16 : i % 64;
        rotated[i] = place <= row / 2 ? 1 : 0;
    }
    for (int64_t row = 0; row < ROWS; row += 16)
        for (int signs = 0; signs < 4; signs++) {
            float *a = unrotated(rotated + row * K, 16 * (int64_t)K),
                  *b = copied_floats(a, 16 * (int64_t)K);
            for (int i = 0; i < 16 * K; i++)
                a[i] *= signs & 1 ? -1 : 1, b[i] *= signs & 2 ? -1 : 1;
            const product p = {.m = 16, .n = 16, .k = K, .a = a, .b = b};
            assert_close(multiplied(s->one, p), exact_product(p), p.m * p.n, 0.04);
        }
}

static double relative_error(const float *got, const double *exact, int64_t count) {
    return relative_distance(got, as_floats(exact, count, ORTHIC_FLOAT64), count);
}

EACH_KERNEL_TEST(any_shape_is_close_and_has_the_same_bits_from_bfloat16_and_on_one_thread) {
    static const int64_t shapes[][3] = {{30, 17, 1}, {13, 70, 63}, {150, 131, 65}, {20, 21, 1100}};
    for (int i = 0; i < 4 * COUNT_OF(shapes); i++) {
        product p = {
            .m = shapes[i / 4][0], .n = shapes[i / 4][1], .k = shapes[i / 4][2], .layouts = i % 4};
        const float **operands[] = {&p.a, &p.b};
        for (int j = 0; j < 2; j++) {
            const int64_t count = (j ? p.n : p.m) * p.k;
            *operands[j] = as_floats(converted(random_floats(count), count, ORTHIC_BFLOAT16), count,
                                     ORTHIC_BFLOAT16);
        }
        const float *c = multiplied(s->many, p);
        assert_true(relative_error(c, exact_product(p), p.m * p.n) < 0.03);
        p.dtype = ORTHIC_BFLOAT16;
        assert_same_bits(c, multiplied(s->one, p), p.m * p.n);
    }
}

/* Without the rotation, the outliers would make the error 23% or more. */
EACH_KERNEL_TEST(the_error_is_small_and_unbiased_also_beside_outliers) {
    enum { SIDE = 48, K = 512 };
    float *a = random_floats((int64_t)SIDE * K), *b = random_floats((int64_t)SIDE * K);
    const product p = {.m = SIDE, .n = SIDE, .k = K, .a = a, .b = b};
    const float *c = multiplied(s->one, p);
    const double *exact = exact_product(p);
    assert_near(relative_error(c, exact, p.m * p.n), s->largest == 127 ? 0.0105 : 0.0147, 0.0015);
    double along = 0, squares = 0;
    for (int i = 0; i < SIDE * SIDE; i++)
        along += c[i] * exact[i], squares += exact[i] * exact[i];
    assert_near(along / squares, 1, 1e-3);
    for (int64_t i = 0; i < SIDE; i++)
        a[i * K + 77] = 100, b[i * K + 77] = 0;
    assert_true(relative_error(multiplied(s->one, p), exact_product(p), p.m * p.n) <
                (s->largest == 127 ? 0.06 : 0.15));
}

EACH_KERNEL_TEST(magnitudes_do_not_matter_and_what_is_not_finite_stays_visible) {
    enum { K = 1030, SIDE = 7 };
    static const float sizes[SIDE] = {1e33f, 0, 1e-30f, 1, 1, 1, 1};
    for (int layouts = 0; layouts < 4; layouts++) {
        float *x = filled_floats((int64_t)SIDE * K, 0);
        for (int i = 0; i < SIDE * K; i++)
            x[i] = sizes[i / K];
        x[4 * K + 7] = NAN, x[5 * K + 600] = -INFINITY, x[7 * K - 1] = INFINITY;
        const float *c = multiplied(
            s->one, (product){.m = SIDE, .n = SIDE, .k = K, .a = x, .b = x, .layouts = layouts});
        for (int i = 0; i < SIDE * SIDE; i++) {
            const double sum = (double)sizes[i / SIDE] * sizes[i % SIDE] * K;
            if (i / SIDE > 3 || i % SIDE > 3 || i == 0)
                assert_true(!isfinite(c[i]));
            else
                assert_near(c[i], sum, 0.04 * sum + 1e-37);
        }
    }
}

EACH_KERNEL_TEST(auto_takes_int8_for_large_products_if_the_processor_multiplies_bytes) {
    const bool has_bytes = s->one->isa >= ISA_AVX2 || s->one->extras & (EXTRA_DOT | EXTRA_I8MM);
    assert_int_equal(auto_format(s->one, 2048, 384, 384), has_bytes ? FORMAT_INT8 : FORMAT_FLOAT32);
    matmul_problem few = {.m = 3,
                          .n = 384,
                          .k = 384,
                          .a = by_rows(NULL, 384),
                          .b = typed_rows(NULL, ORTHIC_BFLOAT16, 384),
                          .arithmetic = FORMAT_AUTO};
    assert_int_equal(kernel_for(s->one, &few)->format, FORMAT_FLOAT32);
    few.b.bits = 8; /* a frozen weight */
    assert_int_equal(kernel_for(s->one, &few)->format, has_bytes ? FORMAT_INT8 : FORMAT_FLOAT32);
    static const int64_t small[][3] = {{1, 999, 999}, {999, 16, 999}, {999, 999, 4}, {99, 99, 0}};
    for (int i = 0; i < COUNT_OF(small); i++)
        assert_int_equal(auto_format(s->one, small[i][0], small[i][1], small[i][2]),
                         FORMAT_FLOAT32);
}
