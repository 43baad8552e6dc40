/* Typed and packed operands, and blocks that a team shares. */
#include <math.h>

#include "base/dtypes/elements.h"
#include "matmul/matmul.h"
#include "matmul/packed.h"
#include "matmul/partition.h"
#include "support/reference.h"

typedef enum { ROW_MAJOR, COLUMN_MAJOR, SCATTERED, LAYOUT_COUNT } layout;

static int64_t elements_of(const matrix *x, int64_t rows, int64_t cols) {
    return (rows - 1) * x->row + (cols - 1) * x->col + 1;
}

static matrix random_typed(orthic_dtype dtype, int64_t rows, int64_t cols, layout how) {
    matrix x = {.row = how == ROW_MAJOR      ? cols + 3
                       : how == COLUMN_MAJOR ? 1
                                             : 2 * cols + 1,
                .col = how == ROW_MAJOR      ? 1
                       : how == COLUMN_MAJOR ? rows + 2
                                             : 2,
                .dtype = dtype};
    const int64_t count = elements_of(&x, rows, cols);
    x.data = converted(random_floats(count), count, dtype);
    return x;
}

static double *dense(matrix x, int64_t rows, int64_t cols) {
    double *values = zero_doubles(rows * cols);
    for (int64_t i = 0; i < rows * cols; i++)
        values[i] = element_get(x.dtype, x.data, i / cols * x.row + i % cols * x.col);
    return values;
}

static double *result_of(orthic_context *on, matmul_problem p) {
    p.c = random_typed(p.c.dtype, p.m, p.n, p.c.col == 1 ? ROW_MAJOR : SCATTERED);
    matmul(on, p);
    return dense(p.c, p.m, p.n);
}

static void assert_same_result(const matmul_problem *p, const double *a, const double *b) {
    assert_memory_equal(a, b, (size_t)(p->m * p->n) * sizeof(double));
}

/* Within one rounding to C's dtype, and the error of a sum in float32 or float64. */
static void check_against_float64(const matmul_problem *p, const double *b) {
    const double *got = result_of(context, *p),
                 *sums = reference_product(dense(p->a, p->m, p->k), b, p->m, p->n, p->k),
                 *bias = p->bias.data ? dense(p->bias, 1, p->n) : zero_doubles(p->n);
    const double unit = p->c.dtype == ORTHIC_BFLOAT16  ? 0x1p-8
                        : p->c.dtype == ORTHIC_FLOAT16 ? 0x1p-11
                                                       : 0,
                 noise = (p->c.dtype == ORTHIC_FLOAT64 ? 1e-15 : 4e-7) * (double)(p->k + 8);
    for (int64_t i = 0; i < p->m * p->n; i++) {
        const double expected = sums[i] + bias[i % p->n];
        assert_near(got[i], expected, unit * fabs(expected) + noise);
    }
    assert_same_result(p, got, result_of(single, *p));
    release_arrays();
}

KERNEL_TEST(every_dtype_in_every_layout) {
    static const orthic_dtype dtypes[] = {ORTHIC_BFLOAT16, ORTHIC_FLOAT16, ORTHIC_FLOAT64,
                                          ORTHIC_FLOAT32};
    static const int64_t shapes[][3] = {{1, 1, 1}, {53, 70, 37}, {7, 19, 1100}};
    for (int i = 0; i < COUNT_OF(dtypes) * COUNT_OF(shapes); i++)
        for (int both = 0; both < LAYOUT_COUNT * LAYOUT_COUNT; both++) {
            const int64_t *s = shapes[i % 3];
            const orthic_dtype dtype = dtypes[i / 3];
            const matmul_problem p = {
                .m = s[0],
                .n = s[1],
                .k = s[2],
                .a = random_typed(dtype, s[0], s[2], (layout)(both / LAYOUT_COUNT)),
                .b = random_typed(dtype, s[2], s[1], (layout)(both % LAYOUT_COUNT)),
                .c = {.col = 1 + both % 2, .dtype = dtype},
                .epilogue = overwrite(),
                .bias = random_typed(dtype, 1, s[1], both % 4 ? ROW_MAJOR : SCATTERED),
                .arithmetic = dtype == ORTHIC_BFLOAT16 ? FORMAT_BF16 : FORMAT_FLOAT32};
            check_against_float64(&p, dense(p.b, p.k, p.n));
        }
}

KERNEL_TEST(more_rows_than_the_staged_sums_hold) {
    const matmul_problem p = {.m = 530,
                              .n = 260,
                              .k = 260,
                              .a = random_typed(ORTHIC_FLOAT16, 530, 260, ROW_MAJOR),
                              .b = random_typed(ORTHIC_FLOAT16, 260, 260, ROW_MAJOR),
                              .c = {.col = 1, .dtype = ORTHIC_FLOAT16},
                              .epilogue = overwrite()};
    assert_same_result(&p, result_of(context, p), result_of(single, p));
    check_against_float64(&p, dense(p.b, p.k, p.n));
}

static matmul_problem float32_problem(int64_t m, int64_t n, int64_t k, layout a, layout b,
                                      operand_format arithmetic) {
    return (matmul_problem){.m = m,
                            .n = n,
                            .k = k,
                            .a = random_typed(ORTHIC_FLOAT32, m, k, a),
                            .b = random_typed(ORTHIC_FLOAT32, k, n, b),
                            .c = {.col = 1},
                            .epilogue = overwrite(),
                            .arithmetic = arithmetic};
}

KERNEL_TEST(a_gain_and_a_bias_apply_as_b_is_packed) {
    for (int i = 0; i < 16; i++) {
        matmul_problem p = float32_problem(i % 2 ? 5 : 40, 83, i % 4 < 2 ? 9 : 600, COLUMN_MAJOR,
                                           ROW_MAJOR, (operand_format)(i / 4)),
                       plain = p;
        float *gain = filled_floats(p.n, 0);
        for (int64_t j = 0; j < p.n; j++) /* exact, so that no rounding can differ */
            gain[j] = ldexpf(j % 2 ? -1 : 1, (int)(j % 5) - 2);
        p.b_gain = gain, p.b_bias = i % 3 ? random_floats(p.n) : NULL;
        plain.b = random_typed(ORTHIC_FLOAT32, p.k, p.n, ROW_MAJOR);
        for (int64_t at = 0; at < p.k * p.n; at++)
            *(float *)matrix_element(&plain.b, at / p.n, at % p.n) =
                *(float *)matrix_element(&p.b, at / p.n, at % p.n) * gain[at % p.n] +
                (p.b_bias ? p.b_bias[at % p.n] : 0);
        assert_same_result(&p, result_of(context, p), result_of(single, plain));
        release_arrays();
    }
}

KERNEL_TEST(packing_ahead_keeps_the_bits) {
    static const int64_t shapes[][3] = {{19, 1, 1}, {31, 300, 45}, {25, 70, 1100}};
    for (int i = 0; i < 3 * 4 * 2; i++) {
        const int64_t *s = shapes[i % 3];
        const matmul_problem p = float32_problem(s[0], s[1], s[2], ROW_MAJOR, (layout)(i / 12),
                                                 (operand_format)(i / 3 % 4));
        matmul_problem packed = p;
        const double *expected = result_of(single, p);
        packed.b = pack_b_ahead(context, &p, 1, guarded_bytes(packed_b_bytes(context, &p, 1)));
        for (int64_t at = 0; at < elements_of(&p.b, p.k, p.n); at++) /* it is not read again */
            ((float *)p.b.data)[at] = NAN;
        assert_same_result(&p, result_of(context, packed), expected);
        packed.b.layout.is_required = true;            /* it is then streamed, a panel at a time */
        for (int64_t rows = 14; rows > 0; rows /= 2) { /* a row has the same bits among fewer */
            packed.m = rows;
            assert_same_result(&packed, result_of(context, packed), expected);
        }
        release_arrays();
    }
}

/* Three strips, and more rows than are kept in three blocks of the sum. Between two such products
 * comes one that packs its own B into the same buffer. */
TEST(rows_of_a_that_are_kept_between_strips_keep_the_bits) {
    for (operand_format format = FORMAT_INT16; format <= FORMAT_INT8; format++) {
        const int64_t depth = format == FORMAT_INT8 ? 2100 : 1100;
        matmul_problem p = float32_problem(190, 530, depth, ROW_MAJOR, COLUMN_MAJOR, format),
                       list[3];
        p.c.dtype = ORTHIC_BFLOAT16; /* staged, so its strips are narrow on any processor */
        const double *expected = result_of(single, p);
        const matrix packed =
            pack_b_ahead(context, &p, 1, guarded_bytes(packed_b_bytes(context, &p, 1)));
        for (int i = 0; i < 2; i++) {
            for (int j = 0; j < COUNT_OF(list); j++) {
                list[j] = p, list[j].b = j == 1 ? p.b : packed;
                list[j].c = random_typed(p.c.dtype, p.m, p.n, ROW_MAJOR);
            }
            matmul_all(i ? context : single, list, COUNT_OF(list));
            assert_true(2 * list[0].blocks.width < p.n && 2 * list[0].blocks.depth < p.k);
            for (int j = 0; j < COUNT_OF(list); j++)
                assert_same_result(&p, dense(list[j].c, p.m, p.n), expected);
        }
        release_arrays();
    }
}

KERNEL_TEST(preferring_a_packed_copy_keeps_the_bits_at_any_number_of_rows) {
    for (int i = 0; i < 4 * 3; i++) {
        const orthic_dtype dtype = i % 4 == 3 ? ORTHIC_BFLOAT16 : ORTHIC_FLOAT32;
        matmul_problem p = float32_problem(2 + i / 4 * 10, 40, 1050, ROW_MAJOR, COLUMN_MAJOR,
                                           i % 4 == 3 ? FORMAT_BF16 : (operand_format)(i % 4));
        p.a = random_typed(dtype, p.m, p.k, ROW_MAJOR),
        p.b = random_typed(dtype, p.k, p.n, COLUMN_MAJOR);
        const double *expected = result_of(single, p);
        const matrix packed =
            pack_b_ahead(context, &p, 1, guarded_bytes(packed_b_bytes(context, &p, 1)));
        p.b = prefer_packed(context, &p, &packed);
        assert_same_result(&p, result_of(context, p), expected);
        release_arrays();
    }
}

KERNEL_TEST(a_packed_copy_in_int8_serves_only_products_that_would_take_int8) {
    for (int i = 0; i < 3; i++) {
        matmul_problem p =
            float32_problem(i ? 90 : 20, 200, 128, ROW_MAJOR, COLUMN_MAJOR, FORMAT_AUTO);
        const matrix packed =
            pack_b_ahead(context, &p, 1, guarded_bytes(packed_b_bytes(context, &p, 1)));
        p.arithmetic = i == 2 ? FORMAT_FLOAT32 : FORMAT_AUTO;
        const double *expected = result_of(single, p);
        p.b = prefer_packed(context, &p, &packed);
        assert_true(i != 1 || p.b.data == packed.data);
        assert_same_result(&p, result_of(context, p), expected);
    }
}

KERNEL_TEST(a_batch_is_packed_member_by_member) {
    for (int format = FORMAT_FLOAT32; format <= FORMAT_INT8; format++) {
        matmul_problem p =
            float32_problem(20, 3 * 21, 50, ROW_MAJOR, COLUMN_MAJOR, (operand_format)format);
        p.n = 21, p.b.step = p.n * p.b.col;
        const matrix plain = p.b, all = pack_b_ahead(context, &p, 3,
                                                     guarded_bytes(packed_b_bytes(context, &p, 3)));
        for (int member = 0; member < 3; member++) {
            p.b = batch_member(plain, member);
            const double *expected = result_of(context, p);
            p.b = batch_member(all, member);
            assert_same_result(&p, result_of(context, p), expected);
        }
    }
}

TEST(a_team_that_shares_blocks_gives_the_same_bits) {
    orthic_context *many = context_in_domains(16, 8);
    for (int i = 0; i < 4 * 2; i++) { /* more blocks than a team has slots for, in float32 */
        matmul_problem p = float32_problem(200, 70, 3500, (layout)(i % 2), (layout)(i / 3 % 2),
                                           (operand_format)(i / 2));
        partition_all(many, &p, 1);
        assert_true(p.parts.shares_b);
        assert_same_result(&p, result_of(many, p), result_of(single, p));
        release_arrays();
    }
    orthic_context_destroy(many);
}

/* Takes every lane's work tiles, and counts how often each element of C is in one. */
static void check_cover(orthic_context *on, matmul_problem p) {
    const work_list list = partition_all(on, &p, 1);
    float *counts = filled_floats(p.m * p.n, 0);
    for (int lane = 0; lane < list.context->threads; lane++)
        for (work_tile t; take_work_tile(&list, lane, &t);) {
            assert_true(t.rows > 0 && t.cols > 0 && t.cols <= p.blocks.width);
            for (int64_t i = 0; i < t.rows * t.cols; i++)
                counts[(t.row + i / t.cols) * p.n + t.col + i % t.cols]++;
        }
    for (int64_t i = 0; i < p.m * p.n; i++)
        assert_true(counts[i] == 1 || (p.symmetric && i % p.n > i / p.n && counts[i] == 0));
    release_arrays();
}

TEST(work_tiles_cover_the_result_once) {
    static const int64_t shapes[][3] = {
        {1, 3000, 600}, {700, 1, 600}, {577, 577, 2000}, {97, 97, 64}, {200, 1900, 576}};
    static const int threads[] = {2, 7, 64};
    for (int t = 0; t < COUNT_OF(threads); t++) {
        orthic_context *many = context_in_domains(threads[t], 8);
        for (int i = 0; i < 2 * COUNT_OF(shapes); i++) {
            const int64_t *s = shapes[i / 2];
            check_cover(many, (matmul_problem){.m = s[0],
                                               .n = s[1],
                                               .k = s[2],
                                               .a = by_rows(NULL, s[2]),
                                               .b = by_rows(NULL, s[1]),
                                               .c = by_rows(NULL, s[1]),
                                               .symmetric = i % 2 && s[0] == s[1]});
        }
        orthic_context_destroy(many);
    }
}
