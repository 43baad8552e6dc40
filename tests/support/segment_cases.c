#include "support/segment_cases.h"

#include <math.h>

#include "base/tensor.h"

orthic_tensor laid_out(orthic_dtype dtype, layout how, int64_t count, int64_t rows, int64_t cols) {
    const bool turns = how == TRANSPOSED;
    const int64_t shape[] = {count, turns ? cols : rows,
                             (turns ? rows : cols) + (how == PADDED ? 3 : 0)};
    orthic_tensor t = orthic_dense(NULL, dtype, 3 - (count < 0), shape + (count < 0));
    for (int axis = 0; axis < t.rank; axis++)
        t.strides[axis] *= how == SLICED ? 2 : how != BROADCAST || axis != t.rank - 2;
    t.shape[t.rank - 1] -= how == PADDED ? 3 : 0;
    t = turns ? orthic_transposed(t) : t;
    return random_like(&t);
}

/* A layout that can be written to, filled with NaN. */
static orthic_tensor unwritten(orthic_dtype dtype, layout how, int64_t count, int64_t rows,
                               int64_t cols) {
    const orthic_tensor t = laid_out(dtype, how == BROADCAST ? BY_ROWS : how, count, rows, cols);
    set_doubles(&t, widened(filled_floats(tensor_count(&t), NAN), tensor_count(&t)));
    return t;
}

static orthic_tensor first_row_of(orthic_tensor matrix) {
    return (orthic_tensor){matrix.data, matrix.dtype, .rank = 1, .shape = {matrix.shape[1]},
                           .strides = {matrix.strides[1]}};
}

static void expect(const segment_case *s, const double *a, const double *b, const double *bias,
                   const double *dc, double **out) {
    const int64_t k = s->k, n = s->n;
    for (int64_t segment = 0, row = 0; segment < s->count; segment++) {
        const int64_t own_bias = s->bias_axes == 2 ? segment * n : 0;
        for (const int64_t end = row + s->lengths[segment]; row < end; row++)
            for (int64_t j = 0; j < n; j++) {
                out[C][row * n + j] = s->bias_axes ? bias[own_bias + j] : 0;
                out[DBIAS][own_bias + j] += dc[row * n + j];
                for (int64_t p = 0, at = segment * k * n + j; p < k; p++, at += n) {
                    out[C][row * n + j] += a[row * k + p] * b[at];
                    out[DA][row * k + p] += dc[row * n + j] * b[at];
                    out[DB][at] += a[row * k + p] * dc[row * n + j];
                }
            }
    }
}

static int64_t rows_of(const segment_case *s) {
    int64_t rows = 0;
    for (int64_t i = 0; i < s->count; i++)
        rows += s->lengths[i];
    return rows;
}

segment_inputs segment_inputs_of(const segment_case *s) {
    const int64_t rows = rows_of(s), biases = s->bias_axes == 2 ? s->count : 1;
    segment_inputs in = {laid_out(s->dtype, s->of_rows, -1, rows, s->k),
                         laid_out(s->dtype, s->of_weights, s->count, s->k, s->n),
                         laid_out(s->dtype, s->of_rows, -1, biases, s->n),
                         laid_out(s->dtype, s->of_rows, -1, rows, s->n),
                         {zero_doubles(rows * s->n), zero_doubles(rows * s->k),
                          zero_doubles(s->count * s->k * s->n), zero_doubles(biases * s->n)}};
    expect(s, doubles_of(&in.a), doubles_of(&in.b), doubles_of(&in.bias), doubles_of(&in.dc),
           in.expected);
    if (s->bias_axes < 2)
        in.bias = s->bias_axes ? first_row_of(in.bias) : (orthic_tensor){0};
    return in;
}

void segment_outputs_of(const segment_case *s, orthic_tensor out[OUTPUTS]) {
    out[C] = unwritten(s->dtype, s->of_rows, -1, rows_of(s), s->n);
    out[DA] = unwritten(s->dtype, s->of_rows, -1, rows_of(s), s->k);
    out[DB] = unwritten(s->dtype, s->of_weights, s->count, s->k, s->n);
    out[DBIAS] = unwritten(s->dtype, s->of_rows, -1, s->bias_axes == 2 ? s->count : 1, s->n);
    if (s->bias_axes < 2)
        out[DBIAS] = first_row_of(out[DBIAS]);
}

void assert_segment_outputs(const segment_case *s, const segment_inputs *in,
                            const orthic_tensor out[OUTPUTS]) {
    for (int i = 0; i < OUTPUTS; i++)
        assert_tensor_close(&out[i], in->expected[i]);
    const double *db = doubles_of(&out[DB]);
    for (int64_t i = 0; i < s->count * s->k * s->n; i++)
        assert_true(s->lengths[i / (s->k * s->n)] > 0 || db[i] == 0);
}
