#include <math.h>

#include "ops/attention.h"
#include "support/arrays.h"

/* q, k and v lie side by side in one matrix, with a spare column that must stay untouched. */
typedef struct {
    attention_problem problem;
    int64_t qkv_count, out_count;
    float *qkv, *dout;
} attention_case;

static attention_case random_case(int64_t batch, int64_t heads, int64_t size, int64_t length,
                                  int64_t group) {
    const int64_t width = heads * size, stride = 3 * width + 1;
    attention_case c = {.qkv_count = extent(batch * length, 3 * width, stride),
                        .out_count = batch * length * width};
    c.qkv = random_floats(c.qkv_count), c.dout = random_floats(c.out_count);
    c.problem = (attention_problem){batch,  heads,         size,          length,
                                    length, c.qkv,         c.qkv + width, c.qkv + 2 * width,
                                    stride, .group = group};
    return c;
}

static attention_problem forward(orthic_context *on, attention_problem p) {
    p.out = filled_floats(p.batch * p.queries * p.heads * p.head_size, NAN);
    p.logsumexp = filled_floats(p.batch * p.queries * p.heads, NAN);
    assert_ok(context_reserve_workers(on, attention_scratch_bytes(p.keys, p.head_size), &error));
    attention_forward(on, &p);
    return p;
}

static float *backward(orthic_context *on, const attention_case *c, const attention_problem *p) {
    const int64_t width = p->heads * p->head_size;
    float *dqkv = filled_floats(c->qkv_count, NAN);
    attention_backward(on, p,
                       &(attention_gradients){c->dout, dqkv, dqkv + width, dqkv + 2 * width});
    return dqkv;
}

/* Adds what query `row` of one head gives to out and dqkv. */
static void reference_query(const attention_case *c, int64_t row, int64_t head, double *weights,
                            double *out, double *dqkv) {
    const attention_problem *p = &c->problem;
    const int64_t size = p->head_size, width = p->heads * size, seen = row % p->keys + 1;
    const int64_t q = row * p->qkv_stride + head * size, o = row * width + head * size;
    const int64_t first_k =
        q - (seen - 1) * p->qkv_stride + width - (head - head / p->group) * size;
    double largest = -INFINITY, total = 0, delta = 0;
    for (int64_t key = 0; key < seen; key++) {
        weights[key] = 0;
        for (int64_t j = 0; j < size; j++)
            weights[key] += (double)c->qkv[q + j] * c->qkv[first_k + key * p->qkv_stride + j] /
                            sqrt((double)size);
        largest = fmax(largest, weights[key]);
    }
    for (int64_t key = 0; key < seen; key++)
        total += weights[key] = exp(weights[key] - largest);
    for (int64_t j = 0; j < size; j++) {
        for (int64_t key = 0; key < seen; key++)
            out[o + j] += weights[key] / total * c->qkv[first_k + key * p->qkv_stride + width + j];
        delta += out[o + j] * c->dout[o + j];
    }
    for (int64_t key = 0; key < seen; key++) {
        const int64_t k = first_k + key * p->qkv_stride, v = k + width;
        double dscore = -delta;
        for (int64_t j = 0; j < size; j++)
            dscore += (double)c->dout[o + j] * c->qkv[v + j];
        dscore *= weights[key] / total / sqrt((double)size);
        for (int64_t j = 0; j < size; j++) {
            dqkv[q + j] += dscore * c->qkv[k + j], dqkv[k + j] += dscore * c->qkv[q + j];
            dqkv[v + j] += weights[key] / total * c->dout[o + j];
        }
    }
}

static void check(const attention_case *c, double tolerance) {
    const attention_problem many = forward(context, c->problem), one = forward(single, c->problem);
    const float *dqkv = backward(context, c, &many);
    double *out = zero_doubles(c->out_count), *gradient = zero_doubles(c->qkv_count),
           *weights = zero_doubles(many.keys);
    for (int64_t i = 0; i < many.batch * many.keys * many.heads; i++)
        reference_query(c, i / many.heads, i % many.heads, weights, out, gradient);
    for (int64_t i = 0, width = many.heads * many.head_size; i < c->qkv_count; i++) {
        const int64_t col = i % many.qkv_stride;
        if (col == 3 * width || (col >= width && col % width >= width / many.group))
            gradient[i] = NAN;
    }
    assert_close(many.out, out, c->out_count, tolerance);
    assert_close(dqkv, gradient, c->qkv_count, tolerance);
    assert_same_bits(many.out, one.out, c->out_count);
    assert_same_bits(dqkv, backward(single, c, &one), c->qkv_count);
}

KERNEL_TEST(both_passes_match_float64) {
    /* With one head in all, three threads take the backward pass by blocks of tokens. */
    static const int64_t shapes[][5] = {{1, 1, 2, 1, 1},   {2, 3, 5, 7, 1},    {1, 2, 32, 16, 1},
                                        {2, 2, 18, 17, 1}, {3, 1, 32, 64, 1},  {1, 3, 70, 65, 1},
                                        {1, 1, 9, 200, 1}, {2, 3, 16, 131, 1}, {1, 3, 8, 131, 3},
                                        {3, 4, 6, 70, 2}};
    for (int i = 0; i < COUNT_OF(shapes); i++) {
        attention_case c =
            random_case(shapes[i][0], shapes[i][1], shapes[i][2], shapes[i][3], shapes[i][4]);
        check(&c, 3e-6);
        release_arrays();
    }
}

KERNEL_TEST(scores_in_the_hundreds_do_not_overflow) {
    attention_case c = random_case(1, 2, 8, 70, 1);
    for (int64_t i = 0; i < c.qkv_count; i++)
        c.qkv[i] *= 10;
    check(&c, 2e-4);
}

KERNEL_TEST(the_last_queries_alone_give_the_same_rows) {
    const attention_case c = random_case(1, 2, 12, 150, 2);
    const attention_problem whole = forward(context, c.problem);
    for (int64_t queries = 1; queries < 150; queries += 37) {
        attention_problem tail = c.problem;
        tail.queries = queries, tail.q += (150 - queries) * tail.qkv_stride;
        assert_close(forward(context, tail).out,
                     widened(whole.out + (150 - queries) * 24, queries * 24), queries * 24, 2e-6);
    }
}
