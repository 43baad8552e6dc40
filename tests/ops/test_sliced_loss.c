#include <math.h>

#include "ops/head/sliced_loss.h"
#include "support/arrays.h"

enum { ROWS = 200, WIDTH = 37, CHUNK_ROWS = 70 };

/* All rows of the weight share a large part, as a trained model's do. */
static head_loss_problem problem_with(int64_t vocab, float spread) {
    float *w = random_floats(vocab * WIDTH);
    int32_t *targets = guarded_bytes(ROWS * sizeof *targets);
    for (int64_t i = 0; i < vocab * WIDTH; i++)
        w[i] = spread * w[i] + 1;
    for (int64_t row = 0; row < ROWS; row++)
        targets[row] = row == 0 ? IGNORED_TARGET : (int32_t)((vocab - 1) * (row - 1) / (ROWS - 2));
    return (head_loss_problem){.head = {.rows = ROWS,
                                        .inputs = WIDTH,
                                        .outputs = vocab,
                                        .x = by_rows(random_floats((int64_t)ROWS * WIDTH), WIDTH),
                                        .weight = by_rows(w, WIDTH)},
                               .chunk_rows = CHUNK_ROWS,
                               .targets = targets,
                               .gradient_weight = 0.5f};
}

typedef struct {
    double loss;
    float *dx, *dweight;
} result;

static result run(orthic_context *on, head_loss_problem p, bool is_sliced) {
    const int64_t vocab = p.head.outputs,
                  room = is_sliced ? sliced_loss_floats(p.chunk_rows, vocab) : p.chunk_rows * vocab;
    p.head.y = by_rows(filled_floats(room, NAN), vocab);
    p.dx = filled_floats((int64_t)ROWS * WIDTH, NAN), p.dweight = filled_floats(vocab * WIDTH, NAN);
    assert_ok(scratch_reserve(&on->scratch, linear_scratch_bytes(&p.head, true), &error));
    return (result){
        .loss = (is_sliced ? sliced_loss : head_loss)(on, &p), .dx = p.dx, .dweight = p.dweight};
}

KERNEL_TEST(the_loss_is_that_of_all_logits_at_once) {
    static const int64_t sizes[] = {1, 45, SLICE_TOKENS + 1};
    for (int i = 0; i < 2 * COUNT_OF(sizes); i++) {
        head_loss_problem p = problem_with(sizes[i / 2], i % 2 ? 50 : 1);
        p.gradient_weight = 0;
        const double whole = run(context, p, false).loss;
        assert_near(run(context, p, true).loss, whole, 1e-6 * whole);
    }
}

/* With the same hidden state in each row, the mean over many targets shows any bias. */
TEST(the_gradients_are_near_the_exact_ones_and_unbiased) {
    const head_loss_problem p = problem_with(5 * SLICE_TOKENS + 77, 0.35f);
    const int64_t vocab = p.head.outputs;
    float *x = p.head.x.data, *w = p.head.weight.data;
    for (int i = 0; i < ROWS * WIDTH; i++)
        x[i] = x[i % WIDTH];
    for (int64_t i = 0; i < vocab * WIDTH; i++) /* so that the maximum and the mass keep rising */
        w[i] += 0.3f * x[i % WIDTH] * (float)i / (float)(vocab * WIDTH);
    const result exact = run(context, p, false), sampled = run(context, p, true);
    double bias[WIDTH] = {0}, squares = 0, bias_squares = 0;
    for (int i = 0; i < ROWS * WIDTH; i++) {
        const double difference = sampled.dx[i] - exact.dx[i];
        bias[i % WIDTH] += difference / ROWS, squares += difference * difference / ROWS;
    }
    for (int i = 0; i < WIDTH; i++)
        bias_squares += bias[i] * bias[i];
    assert_near(relative_distance(sampled.dx, exact.dx, (int64_t)ROWS * WIDTH), 0.025, 0.02);
    assert_true(bias_squares < 4 * squares / ROWS && sampled.dx[0] == 0);
    assert_near(relative_distance(sampled.dweight, exact.dweight, vocab * WIDTH), 0.006, 0.004);
}

TEST(threads_chunks_and_a_packed_weight_change_no_bit) {
    head_loss_problem p = problem_with(2 * SLICE_TOKENS + 100, 1);
    p.head.precision = PRECISION_INT8;
    const result first = run(context, p, true);
    arena size = {0};
    linear_pack_forward(context, &p.head, 0, &size);
    p.head.packed =
        linear_pack_forward(context, &p.head, 0, &(arena){.base = guarded_bytes(size.used)});
    p.chunk_rows = ROWS;
    const result second = run(single, p, true);
    assert_same_bits(first.dx, second.dx, (int64_t)ROWS * WIDTH);
    assert_same_bits(first.dweight, second.dweight, p.head.outputs * WIDTH);
}

TEST(a_logit_that_is_not_a_number_spoils_the_loss_and_the_gradient) {
    const head_loss_problem p = problem_with(SLICE_TOKENS + 9, 1);
    ((float *)p.head.weight.data)[3L * WIDTH] = NAN;
    const result got = run(context, p, true);
    assert_true(isnan(got.loss) && isnan(got.dx[WIDTH]));
}

TEST(its_memory_does_not_grow_with_the_vocabulary) {
    assert_true(sliced_loss_floats(SLICED_MOST_ROWS, 1 << 30) * sizeof(float) < 24 << 20);
}
