/* From a lookup's sparse gradient to the step. Rows that were not used hold NaN. */
#include <math.h>

#include "ops/embedding_bag.h"
#include "optim/sparse_adagrad.h"
#include "support/arrays.h"

enum { TABLE_ROWS = 9001, WIDTH = 19, ROWS = 300, BAG = 3, COUNT = TABLE_ROWS * WIDTH };

static embedding_bag random_bag(int step) {
    int32_t *indices = guarded_bytes((int64_t)sizeof *indices * ROWS * BAG);
    for (int32_t i = 0; i < ROWS * BAG; i++) /* repeats some, and has the last row */
        indices[i] = i % 7 == 3 ? NO_ROW : TABLE_ROWS - 1 - (i % 400) * (20 + step) % TABLE_ROWS;
    return (embedding_bag){.rows = ROWS,
                           .bag_size = BAG,
                           .table_rows = TABLE_ROWS,
                           .width = WIDTH,
                           .indices = indices,
                           .scale = 1.5f};
}

/* Returns the gradient's squared norm. */
static double dense_step(const embedding_bag *bag, const float *dout, adagrad_options o,
                         double *weights, double *sums) {
    double *g = zero_doubles(COUNT), total = 0;
    for (int i = 0; i < ROWS * BAG; i++)
        for (int j = 0; j < WIDTH && bag->indices[i] != NO_ROW; j++)
            g[bag->indices[i] * WIDTH + j] += 2.0 * bag->scale * dout[i / BAG * WIDTH + j];
    for (int i = 0; i < COUNT; i++)
        total += g[i] * g[i], sums[i / WIDTH] += pow(o.gradient_scale * g[i], 2) / WIDTH;
    for (int i = 0; i < COUNT; i++)
        weights[i] -=
            o.lr * o.gradient_scale * g[i] / sqrt(sums[i / WIDTH] + o.epsilon * o.epsilon);
    return total;
}

KERNEL_TEST(sparse_steps_equal_dense_ones_on_any_threads) {
    const adagrad_options options = {.lr = 0.3f, .epsilon = 0.7f, .gradient_scale = 0.5f};
    const float *start = random_floats(COUNT), *dout = random_floats((int64_t)ROWS * WIDTH);
    float *results[2];
    for (int i = 0; i < 2; i++) {
        orthic_context *on = i ? single : context;
        table_gradient gradient = {.values = filled_floats(COUNT, NAN),
                                   .touched = guarded_bytes(TABLE_ROWS)};
        const sparse_table table = {.rows = TABLE_ROWS,
                                    .cols = WIDTH,
                                    .weights = results[i] = copied_floats(start, COUNT),
                                    .grads = gradient.values,
                                    .touched = gradient.touched,
                                    .sums = filled_floats(TABLE_ROWS, 0)};
        double *weights = widened(start, COUNT), *sums = zero_doubles(TABLE_ROWS);
        for (int step = 0; step < 3; step++) {
            const embedding_bag bag = random_bag(step);
            for (int part = 0; part < 2; part++) {
                gradient.accumulate = part > 0;
                embedding_bag_backward(on, &bag, by_rows(dout, WIDTH), gradient);
            }
            const double squares = dense_step(&bag, dout, options, weights, sums);
            assert_near(sparse_sum_squares(on, &table), squares, 1e-6 * squares);
            sparse_adagrad_step(on, &table, options);
        }
        assert_close(table.weights, weights, COUNT, 1e-6);
        assert_close(table.sums, sums, TABLE_ROWS, 1e-6);
    }
    assert_same_bits(results[0], results[1], COUNT);
}

TEST(a_zero_gradient_changes_nothing_even_without_an_epsilon) {
    float weight = 2, sum = 0;
    const sparse_table table = {.rows = 1,
                                .cols = 1,
                                .weights = &weight,
                                .grads = &(float){0},
                                .touched = &(uint8_t){true},
                                .sums = &sum};
    sparse_adagrad_step(context, &table, (adagrad_options){.lr = 1, .gradient_scale = 1});
    assert_true(weight == 2);
}
