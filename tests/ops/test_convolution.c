#include <math.h>

#include "ops/convolution.h"
#include "support/arrays.h"

enum { ROWS = 203 };

/* Sequences of 1, 2, 3 and more rows, some of which lie across the parts. */
static int32_t *ragged_positions(void) {
    int32_t *positions = guarded_bytes(ROWS * (int64_t)sizeof *positions);
    for (int32_t row = 0, position = 0, length = 1; row < ROWS; row++) {
        positions[row] = position++;
        if (position == length)
            position = 0, length++;
    }
    return positions;
}

static void check_convolution(int64_t width, int64_t taps, orthic_dtype dtype) {
    const int64_t count = ROWS * width;
    const short_convolution p = {.rows = ROWS,
                                 .width = width,
                                 .taps = taps,
                                 .positions = ragged_positions(),
                                 .dtype = dtype,
                                 .x = converted(random_floats(count), count, dtype),
                                 .weights = random_floats(taps * width)};
    const float *x = as_floats(p.x, count, dtype), *dy = random_floats(count);
    double *y = widened(x, count), *dx = widened(dy, count), *dweights = zero_doubles(taps * width);
    for (int64_t at = 0; at < count; at++)
        for (int64_t j = 0; j < taps && j <= p.positions[at / width]; j++) {
            const int64_t earlier = at - j * width, weight = j * width + at % width;
            y[at] += (double)p.weights[weight] * x[earlier];
            dx[earlier] += (double)p.weights[weight] * dy[at];
            dweights[weight] += 2.0 * dy[at] * x[earlier];
        }
    float *got_dweights[2];
    for (int i = 0; i < 2; i++) {
        orthic_context *on = i ? single : context;
        assert_ok(
            scratch_reserve(&on->scratch, convolution_shared_bytes(ROWS, width, taps), &error));
        void *got = converted(filled_floats(count, NAN), count, dtype);
        convolution_forward(on, &p, got);
        assert_close(as_floats(got, count, dtype), y, count, dtype == ORTHIC_FLOAT32 ? 1e-6 : 4e-3);
        convolution_gradients g = {.dy = dy,
                                   .dx = filled_floats(count, NAN),
                                   .dweights = got_dweights[i] = filled_floats(taps * width, NAN)};
        convolution_backward(on, &p, &g);
        g.accumulate = true;
        convolution_backward(on, &p, &g);
        assert_close(g.dx, dx, count, 1e-6);
        assert_close(g.dweights, dweights, taps * width, 2e-6);
    }
    assert_same_bits(got_dweights[0], got_dweights[1], taps * width);
}

KERNEL_TEST(a_row_reads_only_earlier_rows_of_its_sequence) {
    for (int64_t taps = 1, width = 3; taps <= MAX_TAPS; taps++, width = 3 * width + 7) {
        check_convolution(width, taps, ORTHIC_FLOAT32);
        check_convolution(width, taps, ORTHIC_BFLOAT16);
    }
}
