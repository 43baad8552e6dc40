#include <math.h>

#include "ops/head/head_loss.h"
#include "support/reference.h"

/* Returns the summed loss, and turns the logits into their gradient times `weight`. */
static double reference_loss(double *logits, const int32_t *targets, int64_t rows, int64_t vocab,
                             double weight) {
    double loss = 0;
    for (int64_t row = 0; row < rows; row++, logits += vocab) {
        const bool counts = targets[row] != IGNORED_TARGET;
        double largest = -INFINITY, total = 0;
        for (int64_t j = 0; j < vocab; j++)
            largest = fmax(largest, logits[j]);
        for (int64_t j = 0; j < vocab; j++)
            total += exp(logits[j] - largest);
        loss += counts ? log(total) + largest - logits[targets[row]] : 0;
        for (int64_t j = 0; j < vocab; j++)
            logits[j] = counts * weight * (exp(logits[j] - largest) / total - (j == targets[row]));
    }
    return loss;
}

static void check(int64_t rows, int64_t width, int64_t vocab, float spread) {
    float *x = random_floats(rows * width), *w = random_floats(vocab * width);
    int32_t *targets = guarded_bytes(rows * (int64_t)sizeof *targets);
    for (int64_t i = 0; i < rows * width; i++)
        x[i] *= spread;
    for (int64_t row = 0; row < rows; row++)
        targets[row] = row % 7 == 3 ? IGNORED_TARGET : (int32_t)((vocab - 1 + row * 31) % vocab);
    const double *wide_x = widened(x, rows * width), *wide_w = widened(w, vocab * width);
    double *logits =
        reference_product(wide_x, reference_transpose(wide_w, vocab, width), rows, vocab, width);
    const double loss = reference_loss(logits, targets, rows, vocab, 0.25);

    head_loss_problem p = {
        .head = {.rows = rows,
                 .inputs = width,
                 .outputs = vocab,
                 .x = by_rows(x, width),
                 .y = by_rows(filled_floats(head_loss_chunk_rows(rows, vocab) * vocab, NAN), vocab),
                 .weight = by_rows(w, width)},
        .chunk_rows = head_loss_chunk_rows(rows, vocab),
        .targets = targets};
    assert_ok(scratch_reserve(&context->scratch, linear_scratch_bytes(&p.head, true), &error));
    const double without_gradients = head_loss(single, &p);
    assert_near(without_gradients, loss, 1e-6 * loss);
    p.gradient_weight = 0.25f;
    p.dx = filled_floats(rows * width, NAN), p.dweight = filled_floats(vocab * width, NAN);
    assert_true(head_loss(context, &p) == without_gradients);
    assert_close(p.dx, reference_product(logits, wide_w, rows, width, vocab), rows * width,
                 1e-5 * spread);
    assert_close(
        p.dweight,
        reference_product(reference_transpose(logits, rows, vocab), wide_x, vocab, width, rows),
        vocab * width, 1e-5 * spread);
    release_arrays();
}

KERNEL_TEST(loss_and_gradients_match_float64) {
    check(1, 3, 2, 1);
    check(9, 17, 33, 1);
    check(1100, 5, 70, 1); /* three chunks */
    check(5, 8, 9001, 1);
    check(20, 8, 13000, 1); /* dx in three parts */
}

KERNEL_TEST(logits_in_the_hundreds_do_not_overflow) { check(20, 16, 45, 50); }

/* All rows of the weight share a large part, as a trained model's do. It cancels in dx only if the
 * small probabilities are kept, which int8 would round to zero beside the target's. */
KERNEL_TEST(int8_leaves_the_input_gradient_unbiased) {
    enum { ROWS = 64, WIDTH = 64, VOCAB = 1024 };
    float *w = random_floats((int64_t)VOCAB * WIDTH), *dx[2];
    int32_t targets[ROWS];
    for (int i = 0; i < VOCAB * WIDTH; i++)
        w[i] += 5;
    for (int i = 0; i < ROWS; i++)
        targets[i] = i * 13;
    for (int i = 0; i < 2; i++) {
        const head_loss_problem p = {
            .head = {.rows = ROWS,
                     .inputs = WIDTH,
                     .outputs = VOCAB,
                     .x = by_rows(filled_floats((int64_t)ROWS * WIDTH, 0), WIDTH),
                     .y = by_rows(filled_floats((int64_t)ROWS * VOCAB, NAN), VOCAB),
                     .weight = by_rows(w, WIDTH),
                     .precision = i ? PRECISION_INT8 : PRECISION_FP32,
                     .is_head = true},
            .chunk_rows = ROWS,
            .targets = targets,
            .gradient_weight = 1,
            .dx = dx[i] = filled_floats((int64_t)ROWS * WIDTH, NAN)};
        head_loss(context, &p);
    }
    assert_true(relative_distance(dx[1], dx[0], (int64_t)ROWS * WIDTH) < 0.03);
}

TEST(chunks_stay_small_when_all_logits_would_pass_32_bits) {
    const int64_t rows = 64 * INT64_C(1024), vocab = 50257;
    assert_int_equal(head_loss_chunk_rows(rows, vocab), 512);
    assert_int_equal(head_loss_chunk_rows(rows, 1 << 17), 256); /* 128 MiB of logits */
    assert_int_equal(head_loss_chunk_rows(rows, 1 << 20), 128);
}
