#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "base/tensor.h"
#include "kernels/kernels.h"
#include "orthic/segment.h"
#include "support/segment_cases.h"

/* Against plain loops, and with the same bits on one thread and one segment at a time. Packed
 * weights too, where the rows allow them. */
static void check(segment_case s) {
    const segment_inputs in = segment_inputs_of(&s);
    orthic_tensor out[3][OUTPUTS];
    for (int run = 0; run < 3; run++) {
        orthic_tensor *o = out[run];
        segment_outputs_of(&s, o);
        orthic_context *on = run == 1 ? single : context;
        const orthic_segment_options options = {sizeof options, (orthic_segment_strategy)run};
        assert_ok(orthic_segment_matmul(on, s.lengths, s.count, &in.a, &in.b, &in.bias, &o[C],
                                        &options, &error));
        assert_ok(orthic_segment_matmul_backward(on, s.lengths, s.count, &in.a, &in.b, &in.dc,
                                                 &o[DA], &o[DB], &o[DBIAS], &options, &error));
        for (int i = 0; run > 0 && i < OUTPUTS; i++)
            assert_same_values(&o[i], &out[0][i]);
    }
    assert_segment_outputs(&s, &in, out[0]);
    if (s.of_rows == BY_ROWS || s.of_rows == PADDED) {
        orthic_packed_segments *packed;
        orthic_tensor o[OUTPUTS];
        segment_outputs_of(&s, o);
        assert_ok(orthic_packed_segments_create(single, &in.b, NULL, &packed, &error));
        assert_ok(orthic_segment_matmul_packed(context, s.lengths, s.count, &in.a, packed, &in.bias,
                                               &o[C], NULL, &error));
        assert_tensor_close(&o[C], in.expected[C]);
        orthic_packed_segments_destroy(packed);
    }
    release_arrays();
}

KERNEL_TEST(every_dtype_and_layout_matches_the_loop) {
    static const int64_t lengths[] = {2, 0, 3, 1, 7, 13, 0, 19, 8};
    for (int i = 0; i < 4 * LAYOUTS * LAYOUTS; i++)
        check((segment_case){i % 4, lengths, COUNT_OF(lengths), 7 + i % 5 * 9, 1 + i % 7 * 6,
                             i / 4 % LAYOUTS, i / 4 / LAYOUTS, i % 3});
}

KERNEL_TEST(one_huge_segment_may_lie_beside_many_tiny_ones) {
    int64_t lengths[60];
    for (int i = 0; i < COUNT_OF(lengths); i++)
        lengths[i] = i == 20 ? 401 : i % 3;
    for (int i = 0; i < 4; i++)
        check((segment_case){i, lengths, COUNT_OF(lengths), 33, 65, BY_ROWS, i % 2, 1});
}

/* Matrices that were fetched ahead are read in place up to 60 rows, and packed from there on. */
TEST(many_segments_of_some_dozen_rows_match_the_loop) {
    int64_t lengths[48];
    for (int i = 0; i < COUNT_OF(lengths); i++)
        lengths[i] = 17 + i;
    check((segment_case){ORTHIC_FLOAT32, lengths, COUNT_OF(lengths), 9, 150, BY_ROWS, BY_ROWS, 1});
    check((segment_case){ORTHIC_FLOAT32, lengths, COUNT_OF(lengths), 150, 40, BY_ROWS, TRANSPOSED});
}

TEST(short_segments_may_have_large_matrices) {
    static const int64_t lengths[] = {5, 1, 17};
    for (int i = 0; i < 8; i++)
        check((segment_case){i % 4, lengths, 3, i % 3 ? 1025 : 70, i % 3 ? 70 : 1025, BY_ROWS,
                             i / 4, i % 2});
}

static double relative_error(const orthic_tensor *got, const double *expected) {
    const double *values = doubles_of(got);
    double error_squares = 0, squares = 0;
    for (int64_t i = 0; i < tensor_count(got); i++)
        error_squares += pow(values[i] - expected[i], 2), squares += pow(expected[i], 2);
    return sqrt(error_squares / squares);
}

KERNEL_TEST(products_are_rounded_to_16_bits_only_if_allowed_and_faster) {
    static const int64_t lengths[] = {130, 0, 1, 70};
    const segment_case s = {ORTHIC_FLOAT32, lengths, 4, 140, 129, BY_ROWS, TRANSPOSED, 1};
    const segment_inputs in = segment_inputs_of(&s);
    const operand_format format = sixteen_bit_format(context, 128);
    orthic_segment_options options = orthic_segment_defaults();
    options.allow_16_bit = 1;
    orthic_tensor out[OUTPUTS];
    segment_outputs_of(&s, out);
    const orthic_tensor from_packed = random_like(&out[C]);
    orthic_packed_segments *packed;
    assert_ok(orthic_segment_matmul(context, lengths, 4, &in.a, &in.b, &in.bias, &out[C], &options,
                                    &error));
    assert_ok(orthic_segment_matmul_backward(context, lengths, 4, &in.a, &in.b, &in.dc, &out[DA],
                                             &out[DB], &out[DBIAS], &options, &error));
    assert_ok(orthic_packed_segments_create(context, &in.b, &options, &packed, &error));
    memset(in.b.data, 0xff, (size_t)tensor_extent(&in.b)); /* the copy does not need it */
    assert_ok(orthic_segment_matmul_packed(context, lengths, 4, &in.a, packed, &in.bias,
                                           &from_packed, NULL, &error));
    orthic_packed_segments_destroy(packed);
    for (int i = C; i <= DBIAS; i++) {
        const double off = i == DBIAS ? relative_error(&from_packed, in.expected[C])
                                      : relative_error(&out[i], in.expected[i]);
        assert_true((off > 2e-6) == (format != FORMAT_FLOAT32));
        assert_near(off, 0, format == FORMAT_BF16 ? 5e-3 : 3e-4);
    }
    assert_tensor_close(&out[DBIAS], in.expected[DBIAS]);
}

TEST(sizes_may_be_zero) {
    static const int64_t none[] = {0, 0}, some[] = {2, 1};
    for (orthic_dtype dtype = 0; dtype <= ORTHIC_FLOAT64; dtype++) {
        check((segment_case){dtype, none, 2, 3, 4, .bias_axes = 2});
        check((segment_case){dtype, none, 0, 3, 4, .bias_axes = 1});
        check((segment_case){dtype, some, 2, 0, 4, .bias_axes = (int)dtype % 2});
        check((segment_case){dtype, some, 2, 3, 0});
    }
}

/* A corner of each of 64 matrices of 4096 x 14336. Untouched pages cost nothing. */
TEST(offsets_may_pass_two_to_the_31) {
    const int64_t step = (int64_t)4096 * 14336, lengths[64] = {[63] = 1};
    const size_t bytes = (size_t)(64 * step) * sizeof(float);
    float *weights = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (weights == MAP_FAILED) {
        puts("skipped: the system refuses 14 GiB of addresses");
        skip();
    }
    const orthic_tensor b = {weights, .rank = 3, .shape = {64, 2, 1},
                             .strides = {step, step - 14336, 1}},
                        a = orthic_matrix((float[]){2, 3}, 1, 2),
                        c = orthic_matrix((float[]){5}, 1, 1);
    assert_ok(orthic_segment_matmul_backward(context, lengths, 64, &a, NULL, &c, NULL, &b, NULL,
                                             NULL, &error));
    assert_true(weights[63 * step] == 10 && weights[64 * step - 14336] == 15);
    assert_ok(orthic_segment_matmul(context, lengths, 64, &a, &b, NULL, &c, NULL, &error));
    assert_true(*(float *)c.data == 65);
    munmap(weights, bytes);
}

static void assert_refused(const int64_t *lengths, int64_t count, const orthic_tensor *a,
                           const orthic_tensor *b, const orthic_tensor *c, const char *words) {
    assert_fails(orthic_segment_matmul(context, lengths, count, a, b, NULL, c, NULL, &error),
                 ORTHIC_INVALID, words);
}

TEST(what_does_not_fit_is_named_with_both_numbers) {
    const orthic_tensor a = laid_out(ORTHIC_FLOAT32, BY_ROWS, -1, 5, 4),
                        b = laid_out(ORTHIC_FLOAT32, BY_ROWS, 2, 4, 4), c = random_like(&a),
                        narrow = laid_out(ORTHIC_FLOAT32, BY_ROWS, -1, 5, 3),
                        half = laid_out(ORTHIC_FLOAT16, BY_ROWS, -1, 5, 4);
    const int64_t right[] = {2, 3};
    assert_refused((int64_t[]){2, 2}, 2, &a, &b, &c, "the lengths sum to 4, but a has 5 rows");
    assert_refused((int64_t[]){2, 4}, 2, &a, &b, &c, "the lengths sum to 6, but a has 5 rows");
    assert_refused((int64_t[]){6, -1}, 2, &a, &b, &c,
                   "length -1; the lengths must be at least 0, and sum to the 5 rows");
    assert_refused((int64_t[]){INT64_MAX, INT64_MAX}, 2, &a, &b, &c, "but a has 5 rows");
    assert_refused((int64_t[]){5}, 1, &a, &b, &c, "for 2 segments, but there are 1 lengths");
    assert_refused(NULL, 2, &a, &b, &c, "lengths must point");
    assert_refused(right, 2, &narrow, &b, &c, "a has shape [5, 3] and b has [2, 4, 4]");
    assert_refused(right, 2, &a, &a, &c, "b has shape [5, 4]; it must be [segments, k, n]");
    assert_refused(right, 2, &a, &b, &half, "c is float16, but a is float32");
    assert_refused(right, 2, &a, &b, &a, "c and a overlap");
    assert_fails(orthic_segment_matmul_backward(context, right, 2, &a, NULL, &a, &c, NULL, NULL,
                                                NULL, &error),
                 ORTHIC_INVALID, "b is NULL");
}

TEST(what_does_not_fit_packed_weights_is_named) {
    const orthic_tensor a = laid_out(ORTHIC_FLOAT32, BY_ROWS, -1, 5, 4),
                        b = laid_out(ORTHIC_FLOAT32, BY_ROWS, 2, 4, 4), c = random_like(&a),
                        by_columns = laid_out(ORTHIC_FLOAT32, TRANSPOSED, -1, 5, 4),
                        narrow = laid_out(ORTHIC_FLOAT32, BY_ROWS, -1, 5, 3),
                        half = laid_out(ORTHIC_FLOAT16, BY_ROWS, -1, 5, 4);
    orthic_packed_segments *packed;
    assert_fails(orthic_packed_segments_create(context, &a, NULL, &packed, &error), ORTHIC_INVALID,
                 "b has shape [5, 4]; it must be [segments, k, n]");
    assert_ok(orthic_packed_segments_create(context, &b, NULL, &packed, &error));
    const struct {
        const orthic_tensor *a;
        const orthic_packed_segments *b;
        unsigned other_extras;
        const char *words;
    } cases[] = {{&narrow, packed, 0, "a has shape [5, 3] and b has [2, 4, 4]"},
                 {&half, packed, 0, "b is float32, but a is float16"},
                 {&by_columns, packed, 0, "it needs contiguous rows"},
                 {&a, NULL, 0, "b is NULL"},
                 {&a, packed, EXTRA_VNNI, "packed for other instructions"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        context->extras ^= cases[i].other_extras;
        const orthic_status status = orthic_segment_matmul_packed(
            context, (int64_t[]){2, 3}, 2, cases[i].a, cases[i].b, NULL, &c, NULL, &error);
        context->extras ^= cases[i].other_extras;
        assert_fails(status, ORTHIC_INVALID, cases[i].words);
    }
    orthic_packed_segments_destroy(packed);
}
