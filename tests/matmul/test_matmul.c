#include <math.h>

#include "base/dtypes/half.h"
#include "matmul/matmul.h"
#include "orthic/ops.h"
#include "support/reference.h"

typedef enum { ROW_MAJOR, COLUMN_MAJOR, SCATTERED, LAYOUT_COUNT } layout;

static matrix random_operand(int64_t rows, int64_t cols, layout how) {
    matrix x = how == ROW_MAJOR      ? (matrix){NULL, cols + 3, 1}
               : how == COLUMN_MAJOR ? (matrix){NULL, 1, rows + 2}
                                     : (matrix){NULL, 2 * cols + 1, 2};
    x.data = random_floats(rows && cols ? (rows - 1) * x.row + (cols - 1) * x.col + 1 : 0);
    return x;
}

static double *dense_doubles(matrix x, int64_t rows, int64_t cols) {
    double *dense = zero_doubles(rows * cols);
    for (int64_t i = 0; i < rows * cols; i++)
        dense[i] = ((float *)x.data)[i / cols * x.row + i % cols * x.col];
    return dense;
}

static double finished(const matmul_problem *p, int64_t i, int64_t j, double sum) {
    const epilogue *e = &p->epilogue;
    double value = e->alpha * sum + (p->bias.data ? ((float *)p->bias.data)[j] : 0);
    if (e->addend)
        value += (double)e->beta * ((const float *)e->addend)[i * e->addend_stride + j];
    if (e->finish == FINISH_RELU2)
        value = fmax(value, 0) * fmax(value, 0);
    if (e->finish == FINISH_RELU2_GRADIENT)
        value *= 2 * sqrt((double)((const float *)e->saved)[i * p->c.row + j]);
    return value + (i == j ? p->add_diagonal : 0);
}

static double *expected_result(const matmul_problem *p) {
    const double *sums = reference_product(dense_doubles(p->a, p->m, p->k),
                                           dense_doubles(p->b, p->k, p->n), p->m, p->n, p->k);
    double *expected = widened(p->c.data, extent(p->m, p->n, p->c.row));
    for (int64_t i = 0; i < p->m; i++)
        for (int64_t j = 0; j < p->n; j++)
            expected[i * p->c.row + j] = finished(p, i, j, sums[i * p->n + j]);
    return expected;
}

static matmul_problem random_problem(int64_t m, int64_t n, int64_t k, layout a, layout b) {
    return (matmul_problem){.m = m,
                            .n = n,
                            .k = k,
                            .a = random_operand(m, k, a),
                            .b = random_operand(k, n, b),
                            .c = by_rows(filled_floats(extent(m, n, n + 1), NAN), n + 1),
                            .epilogue = {.alpha = 1}};
}

/* Against float64, and the same bits on one thread as on three. */
static void check(matmul_problem p) {
    const int64_t count = extent(p.m, p.n, p.c.row);
    const double *expected = expected_result(&p);
    matmul_problem alone = p;
    alone.c.data = copied_floats(p.c.data, count);
    if (p.epilogue.addend == p.c.data)
        alone.epilogue.addend = alone.c.data;
    matmul(context, p);
    matmul(single, alone);
    assert_close(p.c.data, expected, count, 5e-7 * (4 + sqrt((double)p.k)));
    assert_same_bits(p.c.data, alone.c.data, count);
    release_arrays();
}

KERNEL_TEST(every_ragged_edge_of_the_tile) {
    for (int64_t m = 1; m <= 13; m++)
        for (int64_t n = 1; n <= 130; n += 1 + n / 20)
            check(random_problem(m, n, 3 + (m + n) % 7, (layout)(n % 3), (layout)(m % 3)));
}

KERNEL_TEST(every_layout_across_blocks) {
    static const int64_t shapes[][3] = {{1, 301, 77},  {1, 5, 1100},   {7, 1, 300},
                                        {12, 517, 70}, {13, 67, 1030}, {3, 700, 101},
                                        {209, 83, 33}, {30, 45, 2500}};
    for (int i = 0; i < COUNT_OF(shapes); i++)
        for (int both = 0; both < LAYOUT_COUNT * LAYOUT_COUNT; both++)
            check(random_problem(shapes[i][0], shapes[i][1], shapes[i][2],
                                 (layout)(both / LAYOUT_COUNT), (layout)(both % LAYOUT_COUNT)));
}

KERNEL_TEST(many_strips_and_work_tiles) {
    check(random_problem(211, 290, 270, COLUMN_MAJOR, ROW_MAJOR));
    check(random_problem(100, 330, 1000, ROW_MAJOR, COLUMN_MAJOR));
}

KERNEL_TEST(epilogues_apply_once_however_long_the_sum) {
    static const int64_t depths[] = {0, 19, 1300};
    for (int variant = 0; variant < 3 * 3 * 4; variant++) {
        const int64_t m = variant % 4 == 3 ? 5 : 27, n = 75, count = extent(m, n, n + 1);
        matmul_problem p =
            random_problem(m, n, depths[variant / 12], (layout)(variant % 4 == 1), COLUMN_MAJOR);
        float *saved = random_floats(count);
        for (int64_t i = 0; i < count; i++)
            saved[i] = saved[i] > 0 ? saved[i] * saved[i] : 0;
        p.epilogue = (epilogue){.alpha = -0.5f,
                                .beta = 3,
                                .addend = random_floats(extent(m, n, n + 4)),
                                .addend_stride = n + 4,
                                .finish = (finish_kind)(variant / 4 % 3),
                                .saved = saved};
        p.bias = by_rows(random_floats(n), 0);
        if (variant % 4 == 2)
            p.epilogue.addend = p.c.data = random_floats(count), p.epilogue.addend_stride = n + 1;
        check(p);
    }
}

KERNEL_TEST(a_symmetric_result_is_mirrored_exactly) {
    static const int64_t shapes[][2] = {{1, 4},   {5, 9},     {17, 1100},
                                        {49, 20}, {130, 300}, {290, 64}};
    for (int i = 0; i < 2 * COUNT_OF(shapes); i++) {
        const int64_t side = shapes[i / 2][0];
        matmul_problem p = random_problem(side, side, shapes[i / 2][1], (layout)(i % 2), ROW_MAJOR);
        p.b = transposed(p.a), p.symmetric = true, p.add_diagonal = 7;
        matmul(context, p);
        for (int64_t j = 0; j < side * side; j++)
            assert_true(((float *)p.c.data)[j / side * p.c.row + j % side] ==
                        ((float *)p.c.data)[j % side * p.c.row + j / side]);
        p.c.data = filled_floats(extent(side, side, p.c.row), NAN);
        check(p);
    }
}

KERNEL_TEST(a_list_gives_the_bits_of_separate_calls) {
    matmul_problem list[] = {random_problem(40, 50, 400, COLUMN_MAJOR, ROW_MAJOR),
                             random_problem(0, 9, 9, ROW_MAJOR, ROW_MAJOR),
                             random_problem(9, 0, 9, ROW_MAJOR, ROW_MAJOR),
                             random_problem(400, 50, 40, ROW_MAJOR, ROW_MAJOR)};
    matmul_all(context, list, COUNT_OF(list));
    for (int i = 0; i < COUNT_OF(list); i++) {
        matmul_problem alone = list[i];
        const int64_t count = extent(alone.m, alone.n, alone.c.row);
        alone.c.data = filled_floats(count, NAN);
        matmul(single, alone);
        assert_same_bits(alone.c.data, list[i].c.data, count);
    }
}

KERNEL_TEST(the_public_function_takes_views) {
    float a[] = {1, 2, 3, 4, 5, 6}, b[] = {1, 0, -1, 2, 2, 2}, c[] = {NAN, NAN, NAN, NAN};
    orthic_tensor left = orthic_matrix(a, 2, 3), right = orthic_transposed(orthic_matrix(b, 2, 3)),
                  out = orthic_matrix(c, 2, 2), turned = orthic_transposed(out);
    assert_ok(orthic_matmul(context, 1, &left, &right, 0, &out, &error));
    assert_same_bits(c, ((float[]){-2, 12, -2, 30}), 4);
    assert_ok(orthic_matmul(context, 2, &left, &right, -1, &turned, &error));
    assert_same_bits(c, ((float[]){-2, -16, 26, 30}), 4);

    assert_fails(orthic_matmul(context, 1, &left, &left, 0, &out, &error), ORTHIC_INVALID,
                 "[2, 3]");
    assert_fails(orthic_matmul(context, 1, &out, &out, 0, &out, &error), ORTHIC_INVALID, "overlap");
    assert_fails(orthic_matmul(NULL, 1, &left, &right, 0, &out, &error), ORTHIC_INVALID, "context");
    assert_int_equal(orthic_matmul(context, 1, NULL, &right, 0, &out, NULL), ORTHIC_INVALID);
}

static void allow_in_both(unsigned extras) {
    allow_extras(context, extras);
    allow_extras(single, extras);
}

/* Leaves values that the arithmetic holds exactly: integers with one of 32767 in each block,
 * which is 384 long in the longest sum here. */
static void make_exact(matrix x, int64_t rows, int64_t depth, operand_format kind) {
    for (int64_t i = 0; i < rows * depth; i++) {
        float *value = (float *)x.data + i / depth * x.row + i % depth * x.col;
        *value = kind == FORMAT_BF16 ? bfloat16_to_float(float_to_bfloat16(*value))
                                     : ldexpf(i % depth % 384 ? roundf(*value * 1000) : -32767,
                                              (int)(i / depth % 5) - 13);
    }
}

KERNEL_TEST(formats_of_16_bits_are_exact_for_values_that_they_hold) {
    static const int64_t shapes[][3] = {{1, 1, 1},     {7, 17, 33},    {6, 64, 32}, {50, 70, 31},
                                        {13, 5, 1100}, {101, 131, 70}, {3, 4, 0}};
    for (int i = 0; i < 8 * COUNT_OF(shapes); i++) {
        const int64_t *s = shapes[i / 8];
        matmul_problem p = random_problem(s[0], s[1], s[2], (layout)(i % 2), (layout)(i / 2 % 2));
        p.arithmetic = i / 4 % 2 ? FORMAT_INT16 : FORMAT_BF16;
        make_exact(p.a, p.m, p.k, p.arithmetic);
        make_exact(transposed(p.b), p.n, p.k, p.arithmetic);
        if (i % 3 == 0)
            p.epilogue = (epilogue){2, 3, random_floats(p.m * p.n), p.n, FINISH_RELU2},
            p.bias = by_rows(random_floats(p.n), 0);
        allow_in_both(i % 5 == 0 ? 0 : i % 5 == 1 ? ALL_EXTRAS & ~EXTRA_AMX : ALL_EXTRAS);
        check(p);
    }
    allow_in_both(ALL_EXTRAS);
}

KERNEL_TEST(formats_of_16_bits_give_a_symmetric_result_too) {
    static const int64_t shapes[][2] = {{5, 9}, {49, 600}, {130, 70}, {290, 33}};
    for (int i = 0; i < 2 * COUNT_OF(shapes); i++) {
        const int64_t side = shapes[i / 2][0];
        matmul_problem p = random_problem(side, side, shapes[i / 2][1], (layout)(i % 2), ROW_MAJOR);
        p.b = transposed(p.a), p.symmetric = true, p.arithmetic = FORMAT_BF16;
        make_exact(p.a, p.m, p.k, p.arithmetic);
        p.c.data = filled_floats(extent(side, side, p.c.row), NAN);
        check(p);
    }
}

static double relative_error(const matmul_problem *p) {
    const double *expected = expected_result(p);
    double squares[2] = {0};
    matmul(context, *p);
    for (int64_t i = 0; i < p->m * p->n; i++) {
        const int64_t at = i / p->n * p->c.row + i % p->n;
        squares[0] += pow(((float *)p->c.data)[at] - expected[at], 2),
            squares[1] += pow(expected[at], 2);
    }
    return sqrt(squares[0] / squares[1]);
}

KERNEL_TEST(formats_of_16_bits_round_to_nearest_and_vnni_keeps_the_bits) {
    for (int i = 0; i < 2; i++) {
        matmul_problem p = random_problem(20, 40, 512, (layout)i, (layout)!i);
        p.arithmetic = FORMAT_BF16;
        assert_near(relative_error(&p), multiplies_bf16(context) ? 2.3e-3 : 0, 3e-4);
        p.arithmetic = FORMAT_INT16;
        assert_near(relative_error(&p), 2e-4, 2e-5);
        const float *with = copied_floats(p.c.data, extent(p.m, p.n, p.c.row));
        allow_in_both(0);
        matmul(context, p);
        allow_in_both(ALL_EXTRAS);
        assert_same_bits(with, p.c.data, extent(p.m, p.n, p.c.row));
    }
}

KERNEL_TEST(formats_of_16_bits_neither_overflow_nor_hide_what_is_not_finite) {
    enum { K = 1024, SIDE = 5 };
    static const float rows[SIDE] = {1e18f, 0, 1e-18f, 1, 1};
    for (int i = 0; i < 4; i++) {
        float *x = filled_floats((int64_t)SIDE * K, 0), *c = filled_floats((int64_t)SIDE * SIDE, 0);
        const matrix a = i % 2 ? by_rows(x, K) : transposed(by_rows(x, SIDE));
        for (int64_t j = 0; j < (int64_t)SIDE * K; j++)
            x[j / K * a.row + j % K * a.col] = j == 3 * K + 7     ? bits_float(0x7fffffff)
                                               : j == 4 * K + 600 ? -INFINITY
                                                                  : rows[j / K];
        matmul(context, (matmul_problem){SIDE,
                                         SIDE,
                                         K,
                                         a,
                                         transposed(a),
                                         by_rows(c, SIDE),
                                         {.alpha = 1e-3f},
                                         .arithmetic = i / 2 ? FORMAT_INT16 : FORMAT_BF16});
        assert_near(c[2], 1.024, 0.01);
        assert_true(c[1] == 0 && c[SIDE + 1] == 0);
        for (int j = 0; j < SIDE; j++)
            assert_true(!isfinite(c[3 * SIDE + j]) && !isfinite(c[j * SIDE + 4]));
    }
}
