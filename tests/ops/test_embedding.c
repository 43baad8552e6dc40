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
        embedding_forward(context, &problem, table, out);
        for (int64_t row = 0; row < rows; row++)
            assert_same_bits(out + row * width, table + tokens[row] * width, width);
        for (int i = 0; i < 2; i++) {
            dtable[i] = filled_floats(count, NAN);
            embedding_backward(i ? single : context, &problem, dout, dtable[i], false);
            embedding_backward(i ? single : context, &problem, dout, dtable[i], true);
        }
        assert_close(dtable[0], expected, count, 1e-6);
        assert_same_bits(dtable[0], dtable[1], count);
    }
}
