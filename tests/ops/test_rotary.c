#include <math.h>

#include "ops/rotary.h"
#include "support/arrays.h"

static void turn(double *head, int64_t size, int64_t position) {
    const int64_t half = size / 2;
    for (int64_t j = 0; j < half; j++) {
        const double angle = (double)position * pow(10000, -(double)j / (double)half);
        const double a = head[j], b = head[j + half];
        head[j] = a * cos(angle) + b * sin(angle), head[j + half] = b * cos(angle) - a * sin(angle);
    }
}

/* Turns y from input into output, and dx from the output's gradient into the input's. */
static void reference_head(double *y, double *dx, int64_t size, int64_t position, bool normed) {
    turn(y, size, position);
    double squares = 0, along = 0;
    for (int64_t j = 0; j < size; j++)
        squares += y[j] * y[j], along += y[j] * dx[j];
    const double scale = 1 / sqrt(squares / (double)size + 1e-6);
    for (int64_t j = 0; normed && j < size; j++) {
        dx[j] = scale * (dx[j] - y[j] * along * scale * scale / (double)size);
        y[j] *= scale;
    }
    turn(dx, size, -position);
}

KERNEL_TEST(both_passes_match_float64) {
    static const int64_t sizes[] = {2, 6, 16, 32, 34, 70, 128};
    for (int i = 0; i < 2 * COUNT_OF(sizes); i++) {
        const int64_t size = sizes[i / 2], heads = 1 + i % 5 * 4, rows = 3 * 41, first = 900;
        const int64_t stride = heads * size + 5, count = extent(rows, heads * size, stride);
        float *table = filled_floats((first + 41) * size, NAN), *x = random_floats(count),
              *dx = random_floats(count), *scale = i % 2 ? filled_floats(rows * heads, NAN) : NULL;
        double *y = widened(x, count), *gradient = widened(dx, count);
        int32_t *positions = guarded_bytes(rows * (int64_t)sizeof *positions);
        for (int64_t row = 0; row < rows; row++)
            positions[row] = (int32_t)(row % 7 ? first + row * row % 41 : row / 7);
        for (int64_t head = 0; head < rows * heads; head++) {
            const int64_t at = head / heads * stride + head % heads * size;
            reference_head(y + at, gradient + at, size, positions[head / heads], scale);
        }
        rotary_fill_table(table, first + 41, size, (rotary_speeds){10000}, true);
        const rotary_problem problem = {.rows = rows,
                                        .heads = heads,
                                        .head_size = size,
                                        .stride = stride,
                                        .positions = positions,
                                        .table = table,
                                        .x = x,
                                        .scale = scale,
                                        .epsilon = 1e-6f};
        rotary_forward(context, &problem);
        rotary_backward(context, &problem, dx);
        assert_close(x, y, count, 1e-6);
        assert_close(dx, gradient, count, 3e-6);
        release_arrays();
    }
}

KERNEL_TEST(bfloat16_gives_the_bits_of_float32_rounded_once) {
    enum { ROWS = 300, HEADS = 3, SIZE = 22, STRIDE = HEADS * SIZE + 5 };
    const int64_t count = extent(ROWS, (int64_t)HEADS * SIZE, STRIDE);
    float *table = filled_floats((int64_t)ROWS * SIZE, NAN);
    int32_t *positions = guarded_bytes(ROWS * (int64_t)sizeof *positions);
    for (int32_t row = 0; row < ROWS; row++)
        positions[row] = row;
    rotary_fill_table(table, ROWS, SIZE, (rotary_speeds){.theta = 10000}, true);
    assert_ok(context_reserve_workers(context, rotary_worker_bytes(HEADS, SIZE), &error));
    for (int normed = 0; normed < 2; normed++) {
        const rotary_problem bf16 = {.rows = ROWS,
                                     .heads = HEADS,
                                     .head_size = SIZE,
                                     .stride = STRIDE,
                                     .positions = positions,
                                     .table = table,
                                     .dtype = ORTHIC_BFLOAT16,
                                     .x = converted(random_floats(count), count, ORTHIC_BFLOAT16),
                                     .scale =
                                         normed ? filled_floats((int64_t)ROWS * HEADS, NAN) : NULL,
                                     .epsilon = 1e-6f};
        rotary_problem plain = bf16;
        plain.dtype = ORTHIC_FLOAT32, plain.x = as_floats(bf16.x, count, bf16.dtype);
        rotary_forward(context, &plain);
        rotary_forward(context, &bf16);
        assert_memory_equal(bf16.x, converted(plain.x, count, bf16.dtype), 2 * (size_t)count);

        float *dx = random_floats(count), *expected = copied_floats(dx, count);
        plain.x = as_floats(bf16.x, count, bf16.dtype);
        rotary_backward(context, &bf16, dx);
        rotary_backward(context, &plain, expected);
        assert_same_bits(dx, expected, count);
    }
}
