#include <math.h>

#include "ops/embedding.h"
#include "support/arrays.h"

KERNEL_TEST(rows_are_looked_up_and_their_gradients_summed) {
    for (int64_t width = 1; width < 400; width = width * 3 + 2) {
        const int64_t rows = 700, vocab = 301, count = vocab * width;
        int32_t *tokens = guarded_bytes(rows * (int64_t)sizeof *tokens);
        const float *table = random_floats(count), *dout = random_floats(rows * width);
        double *expected = zero_doubles(count);
        for (int64_t row = 0; row < rows; row++) {
            tokens[row] =
                (int32_t)(vocab - 1 - row * row % vocab); /* repeats some, misses others */
            for (int64_t j = 0; j < width; j++)
                expected[tokens[row] * width + j] += 2 * dout[row * width + j];
        }
        const embedding_problem problem = {rows, vocab, width, tokens};
        float *out = filled_floats(rows * width, NAN), *dtable[2];
        embedding_forward(context, &problem, by_rows(table, problem.width), out);
        for (int64_t row = 0; row < rows; row++)
            assert_same_bits(out + row * width, table + tokens[row] * width, width);
        for (int i = 0; i < 2; i++) {
            dtable[i] = filled_floats(count, NAN);
            embedding_backward(i ? single : context, &problem, dout,
                               (table_gradient){.values = dtable[i]});
            embedding_backward(i ? single : context, &problem, dout,
                               (table_gradient){.values = dtable[i], .accumulate = true});
        }
        assert_close(dtable[0], expected, count, 1e-6);
        assert_same_bits(dtable[0], dtable[1], count);
    }
}

KERNEL_TEST(learned_positions_are_added_by_row_and_their_gradients_summed) {
    for (int64_t width = 3; width < 700; width *= 14) {
        const int64_t rows = 300, positions = 50, count = positions * width;
        int32_t *tokens = guarded_bytes(rows * (int64_t)sizeof *tokens),
                *at = guarded_bytes(rows * (int64_t)sizeof *at);
        const float *table = random_floats(7 * width), *dout = random_floats(rows * width);
        const embedding_problem problem = {.rows = rows,
                                           .vocab = 7,
                                           .width = width,
                                           .tokens = tokens,
                                           .position_table = random_floats(count),
                                           .positions = at,
                                           .max_positions = positions};
        double *sums = zero_doubles(rows * width), *gradient = zero_doubles(count);
        for (int64_t row = 0; row < rows; row++) {
            tokens[row] = (int32_t)(row % 7), at[row] = (int32_t)(row % 2 ? row * row % 41 : 0);
            for (int64_t j = 0; j < width; j++) {
                sums[row * width + j] = (double)table[tokens[row] * width + j] +
                                        problem.position_table[at[row] * width + j];
                gradient[at[row] * width + j] += 2 * dout[row * width + j];
            }
        }
        float *out = filled_floats(rows * width, NAN), *dtable[2];
        embedding_forward(context, &problem, by_rows(table, problem.width), out);
        assert_close(out, sums, rows * width, 1e-7);
        for (int i = 0; i < 2; i++) {
            dtable[i] = filled_floats(count, NAN);
            embedding_positions_backward(i ? single : context, &problem, dout, dtable[i], false);
            embedding_positions_backward(i ? single : context, &problem, dout, dtable[i], true);
        }
        assert_close(dtable[0], gradient, count, 1e-6);
        assert_same_bits(dtable[0], dtable[1], count);
    }
}
