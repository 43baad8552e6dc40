#include <math.h>
#include <string.h>

#include "ops/attention/attention.h"
#include "support/arrays.h"

enum { MOST_SEQUENCES = 8 };

typedef struct {
    int64_t heads, kv_heads, size, window, sequences, lengths[MOST_SEQUENCES];
} attention_shape;

/* q, k and v lie side by side in one matrix, with a spare column that must stay untouched. */
typedef struct {
    attention_problem problem;
    int64_t rows, qkv_count, out_count;
    float *qkv, *dout;
} attention_case;

static int64_t *boundaries(const int64_t *lengths, int64_t sequences) {
    int64_t *cu_seqlens = guarded_bytes((sequences + 1) * (int64_t)sizeof *cu_seqlens);
    cu_seqlens[0] = 0;
    for (int64_t i = 0; i < sequences; i++)
        cu_seqlens[i + 1] = cu_seqlens[i] + lengths[i];
    return cu_seqlens;
}

static void point_at(attention_problem *p, orthic_dtype dtype, const void *qkv) {
    p->dtype = dtype, p->q = qkv, p->k = element_at(qkv, dtype, p->heads * p->head_size);
    p->v = element_at(p->k, dtype, p->kv_heads * p->head_size);
}

static attention_case random_case(attention_shape s) {
    const int64_t *cu_seqlens = boundaries(s.lengths, s.sequences), rows = cu_seqlens[s.sequences],
                  width = s.heads * s.size, stride = width + 2 * s.kv_heads * s.size + 1;
    attention_case c = {
        .rows = rows, .qkv_count = extent(rows, stride - 1, stride), .out_count = rows * width};
    c.qkv = random_floats(c.qkv_count), c.dout = random_floats(c.out_count);
    c.problem = (attention_problem){.sequences = s.sequences,
                                    .cu_seqlens = cu_seqlens,
                                    .heads = s.heads,
                                    .kv_heads = s.kv_heads,
                                    .head_size = s.size,
                                    .score_divisor = s.size,
                                    .window = s.window,
                                    .q_stride = stride,
                                    .kv_stride = stride};
    point_at(&c.problem, ORTHIC_FLOAT32, c.qkv);
    return c;
}

static attention_problem forward(orthic_context *on, attention_problem p) {
    const int64_t rows = p.cu_seqlens[p.sequences];
    const int64_t count = rows * p.heads * p.head_size;
    p.out = converted(filled_floats(count, NAN), count, p.dtype);
    p.logsumexp = filled_floats(rows * p.heads, NAN);
    assert_ok(context_reserve_workers(
        on, attention_worker_bytes(p.head_size, p.arithmetic != FORMAT_FLOAT32), &error));
    attention_forward(on, &p);
    return p;
}

static float *backward(orthic_context *on, const attention_problem *p, const float *dout) {
    const int64_t rows = p->cu_seqlens[p->sequences];
    float *dqkv = filled_floats(extent(rows, p->q_stride - 1, p->q_stride), NAN);
    assert_ok(scratch_reserve(&on->scratch, attention_shared_bytes(rows, p->sequences, p->kv_heads),
                              &error));
    float *dk = dqkv + p->heads * p->head_size;
    attention_backward(
        on, p,
        &(attention_gradients){
            .dout = dout, .dq = dqkv, .dk = dk, .dv = dk + p->kv_heads * p->head_size});
    return dqkv;
}

/* Adds what query `row` of one head, which sees `seen` keys, gives to out and dqkv. */
static void reference_query(const attention_case *c, int64_t row, int64_t seen, int64_t head,
                            double *weights, double *out, double *dqkv) {
    const attention_problem *p = &c->problem;
    const int64_t size = p->head_size, width = p->heads * size, to_v = p->kv_heads * size;
    const int64_t q = row * p->q_stride + head * size, o = row * width + head * size;
    const int64_t first_k =
        (row + 1 - seen) * p->kv_stride + width + head / (p->heads / p->kv_heads) * size;
    double largest = -INFINITY, total = 0, delta = 0;
    for (int64_t key = 0; key < seen; key++) {
        weights[key] = 0;
        for (int64_t j = 0; j < size; j++)
            weights[key] += (double)c->qkv[q + j] * c->qkv[first_k + key * p->kv_stride + j] /
                            sqrt((double)size);
        largest = fmax(largest, weights[key]);
    }
    for (int64_t key = 0; key < seen; key++)
        total += weights[key] = exp(weights[key] - largest);
    for (int64_t j = 0; j < size; j++) {
        for (int64_t key = 0; key < seen; key++)
            out[o + j] += weights[key] / total * c->qkv[first_k + key * p->kv_stride + to_v + j];
        delta += out[o + j] * c->dout[o + j];
    }
    for (int64_t key = 0; key < seen; key++) {
        const int64_t k = first_k + key * p->kv_stride, v = k + to_v;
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

typedef struct {
    double *out, *dqkv;
} reference;

static reference reference_of(const attention_case *c) {
    const attention_problem *p = &c->problem;
    const reference r = {.out = zero_doubles(c->out_count), .dqkv = zero_doubles(c->qkv_count)};
    double *weights = zero_doubles(c->rows);
    for (int64_t s = 0; s < p->sequences; s++)
        for (int64_t row = p->cu_seqlens[s]; row < p->cu_seqlens[s + 1]; row++) {
            const int64_t seen =
                min_i64(row + 1 - p->cu_seqlens[s], p->window ? p->window : INT64_MAX);
            for (int64_t head = 0; head < p->heads; head++)
                reference_query(c, row, seen, head, weights, r.out, r.dqkv);
        }
    for (int64_t spare = p->q_stride - 1; spare < c->qkv_count; spare += p->q_stride)
        r.dqkv[spare] = NAN;
    return r;
}

static void check(const attention_case *c, double tolerance) {
    const attention_problem many = forward(context, c->problem), one = forward(single, c->problem);
    const float *dqkv = backward(context, &many, c->dout);
    const reference expected = reference_of(c);
    assert_close(many.out, expected.out, c->out_count, tolerance);
    assert_close(dqkv, expected.dqkv, c->qkv_count, tolerance);
    assert_same_bits(many.out, one.out, c->out_count);
    assert_same_bits(dqkv, backward(single, &one, c->dout), c->qkv_count);
}

static attention_shape equal_lengths(int64_t sequences, int64_t heads, int64_t size, int64_t length,
                                     int64_t group) {
    attention_shape shape = {
        .heads = heads, .kv_heads = heads / group, .size = size, .sequences = sequences};
    for (int64_t i = 0; i < sequences; i++)
        shape.lengths[i] = length;
    return shape;
}

static attention_shape ragged(int64_t kv_heads, int64_t window) {
    return (attention_shape){.heads = 4,
                             .kv_heads = kv_heads,
                             .size = 10,
                             .window = window,
                             .sequences = 8,
                             .lengths = {0, 1, 263, 0, 64, 17, 129, 0}};
}

KERNEL_TEST(both_passes_match_float64) {
    static const int64_t shapes[][5] = {{1, 1, 2, 1, 1},   {2, 3, 5, 7, 1},    {1, 2, 32, 16, 1},
                                        {2, 2, 18, 17, 1}, {3, 1, 32, 64, 1},  {1, 3, 70, 65, 1},
                                        {1, 1, 9, 200, 1}, {2, 3, 16, 131, 1}, {1, 3, 8, 131, 3},
                                        {3, 4, 6, 70, 2}};
    for (int i = 0; i < COUNT_OF(shapes); i++) {
        const int64_t *s = shapes[i];
        const attention_case c = random_case(equal_lengths(s[0], s[1], s[2], s[3], s[4]));
        check(&c, 3e-6);
        release_arrays();
    }
}

static const int64_t windows[] = {0, 1, 2, 7, 16, 17, 63, 64, 65, 66, 100, 129, 130, 263, 1000};

KERNEL_TEST(ragged_lengths_and_windows_match_float64) {
    for (int i = 0; i < COUNT_OF(windows); i++) {
        const attention_case c = random_case(ragged(1 << i % 3, windows[i]));
        check(&c, 3e-6);
        release_arrays();
    }
}

/* The float32 passes get the same numbers, with their output rounded in between. */
static void check_bfloat16(attention_case *c) {
    attention_problem bf16 = c->problem;
    point_at(&bf16, ORTHIC_BFLOAT16, converted(c->qkv, c->qkv_count, ORTHIC_BFLOAT16));
    point_at(&c->problem, ORTHIC_FLOAT32, as_floats(bf16.q, c->qkv_count, ORTHIC_BFLOAT16));
    bf16 = forward(context, bf16);
    attention_problem plain = forward(context, c->problem);
    assert_memory_equal(bf16.out, converted(plain.out, c->out_count, ORTHIC_BFLOAT16),
                        2 * (size_t)c->out_count);
    plain.out = as_floats(bf16.out, c->out_count, ORTHIC_BFLOAT16);
    assert_same_bits(backward(context, &bf16, c->dout), backward(context, &plain, c->dout),
                     c->qkv_count);
}

KERNEL_TEST(bfloat16_gives_the_bits_of_float32_with_a_rounded_output) {
    for (int i = 0; i < COUNT_OF(windows); i += 2) {
        attention_shape shape = ragged(1 << i % 3, windows[i]);
        shape.size = 3 + 5 * i;
        attention_case c = random_case(shape);
        check_bfloat16(&c);
        release_arrays();
    }
}

KERNEL_TEST(scores_in_the_hundreds_do_not_overflow) {
    for (int64_t window = 0; window <= 5; window += 5) {
        attention_case c = random_case(equal_lengths(1, 2, 8, 70, 1));
        c.problem.window = window;
        for (int64_t i = 0; i < c.qkv_count; i++)
            c.qkv[i] *= 10;
        check(&c, 2e-4);
    }
}

/* The later keys' scores are far higher or lower than the earlier ones. */
KERNEL_TEST(the_online_softmax_corrects_the_earlier_keys) {
    for (int i = 0; i < 4; i++) {
        attention_case c = random_case(equal_lengths(1, 1, 4, 650, 1));
        c.problem.window = i < 2 ? 0 : 290;
        for (int64_t row = 0; row < c.rows; row++) {
            float *q = c.qkv + row * c.problem.q_stride, *k = q + c.problem.head_size;
            q[0] = i % 2 ? 8 : -8, k[0] += (float)row / 50;
        }
        check(&c, 5e-5);
        release_arrays();
    }
}

KERNEL_TEST(sixteen_bits_stay_close_and_no_query_depends_on_a_later_token) {
    for (int i = 0; i < 4; i++) {
        const operand_format format = i % 2 ? FORMAT_BF16 : FORMAT_INT16;
        attention_case c = random_case(equal_lengths(1, 2, i < 2 ? 70 : 10, 200, 2));
        c.problem.window = i < 2 ? 0 : 99;
        const attention_problem plain = forward(context, c.problem);
        c.problem.arithmetic = format;
        check(&c, format == FORMAT_BF16 ? 1e-2 : 5e-4);
        const attention_problem rounded = forward(context, c.problem);
        assert_true((relative_distance(rounded.out, plain.out, c.out_count) > 1e-5) ==
                    (microkernel_of(context, format)->format == format));
        for (int64_t at = 150 * c.problem.q_stride; at < c.qkv_count; at++)
            c.qkv[at] *= 3;
        assert_same_bits(forward(context, c.problem).out, rounded.out, c.out_count / c.rows * 150);
        release_arrays();
    }
}

KERNEL_TEST(sixteen_bits_take_the_widest_head_and_read_bfloat16_as_they_read_float32) {
    for (int i = 0; i < 4; i++) {
        attention_case c = random_case(equal_lengths(1, 1, i < 2 ? 64 : 512, 130, 1));
        c.problem.arithmetic = i % 2 ? FORMAT_BF16 : FORMAT_INT16;
        check(&c, i % 2 ? 1e-2 : 5e-4);
        check_bfloat16(&c);
    }
}

/* A masked key would give 0 times NaN. */
KERNEL_TEST(keys_before_the_window_of_a_block_are_not_read) {
    attention_case c = random_case(equal_lengths(1, 1, 8, 256, 1));
    c.problem.window = 40;
    const int64_t stride = c.problem.q_stride, first = 3 * QUERY_BLOCK;
    const attention_problem clean = forward(context, c.problem);
    const float *dqkv = backward(context, &clean, c.dout);
    for (int64_t i = 0; i < (first - 39) * stride; i++)
        c.qkv[i] = NAN;
    const attention_problem spoiled = forward(context, c.problem);
    assert_same_bits((float *)spoiled.out + first * 8, (float *)clean.out + first * 8,
                     QUERY_BLOCK * 8);
    assert_same_bits(backward(context, &spoiled, c.dout) + first * stride, dqkv + first * stride,
                     c.qkv_count - first * stride);
}

TEST(the_bits_do_not_depend_on_the_threads) {
    static const int threads[] = {2, 3, 16};
    for (int t = 0; t < COUNT_OF(threads); t++) {
        orthic_context_options options = orthic_context_defaults();
        options.threads = threads[t];
        orthic_context *on;
        assert_ok(orthic_context_create(&options, &on, &error));
        for (int i = 0; i < COUNT_OF(windows); i++) {
            const attention_case c = random_case(ragged(1 << i % 2, windows[i]));
            const attention_problem many = forward(on, c.problem),
                                    one = forward(on->workers, c.problem);
            assert_same_bits(many.out, one.out, c.out_count);
            assert_same_bits(backward(on, &many, c.dout), backward(on->workers, &one, c.dout),
                             c.qkv_count);
            release_arrays();
        }
        orthic_context_destroy(on);
    }
}

KERNEL_TEST(a_sequence_has_the_same_bits_alone) {
    for (int64_t window = 0; window < 100; window += 45) {
        const attention_shape shape = ragged(2, window);
        const attention_case c = random_case(shape);
        const attention_problem all = forward(context, c.problem);
        const float *dqkv = backward(context, &all, c.dout);
        const int64_t stride = all.q_stride, width = all.heads * all.head_size;
        for (int64_t s = 0; s < shape.sequences; s++) {
            const int64_t row = all.cu_seqlens[s], length = shape.lengths[s];
            attention_problem one = c.problem;
            one.sequences = 1, one.cu_seqlens = boundaries(&length, 1);
            point_at(&one, ORTHIC_FLOAT32, c.qkv + row * stride);
            one = forward(context, one);
            assert_same_bits(one.out, (float *)all.out + row * width, length * width);
            assert_same_bits(backward(context, &one, c.dout + row * width), dqkv + row * stride,
                             extent(length, stride - 1, stride));
        }
        release_arrays();
    }
}

/* Blocks 0, 2 and 4 of the longest sequence have no query, nor have two whole sequences. */
KERNEL_TEST(blocks_without_a_needed_query_are_skipped) {
    static const int32_t queries[] = {65, 128, 200, 330, 345, 473};
    for (int i = 0; i < COUNT_OF(windows); i += 2) {
        attention_case c = random_case(ragged(1 << i % 3, windows[i]));
        const int64_t width = c.out_count / c.rows;
        float *dout = filled_floats(c.out_count, 0);
        for (int q = 0; q < COUNT_OF(queries); q++)
            memcpy(dout + queries[q] * width, c.dout, (size_t)width * sizeof *dout);
        c.dout = dout, c.problem.queries = queries, c.problem.query_count = COUNT_OF(queries);
        const reference expected = reference_of(&c);
        const attention_problem p = forward(context, c.problem);
        const float *out = p.out, *dqkv = backward(context, &p, dout);
        for (int q = 0; q < COUNT_OF(queries); q++)
            assert_close(out + queries[q] * width, expected.out + queries[q] * width, width, 3e-6);
        assert_true(isnan(out[64 * width]) && isnan(out[129 * width]) && isnan(out[264 * width]));
        assert_close(dqkv, expected.dqkv, c.qkv_count, 3e-6);
        assert_same_bits(dqkv, backward(single, &p, dout), c.qkv_count);
        release_arrays();
    }
}

/* A model of the threads' load at batch 8 and length 1024. Time is counted in products of a block
 * of queries with a block of keys. */
enum { THREADS = 96, BLOCKS = 16 };

static attention_problem modelled_problem(int64_t heads, int64_t kv_heads) {
    const attention_shape shape = equal_lengths(8, heads, 1, BLOCKS * QUERY_BLOCK, 1);
    return (attention_problem){.sequences = 8,
                               .cu_seqlens = boundaries(shape.lengths, 8),
                               .heads = heads,
                               .kv_heads = kv_heads};
}

static int earliest(const double *clocks) {
    int first = 0;
    for (int i = 1; i < THREADS; i++)
        first = clocks[i] < clocks[first] ? i : first;
    return first;
}

static double busy_share(const double *clocks, double work) {
    double end = 0;
    for (int i = 0; i < THREADS; i++)
        end = fmax(end, clocks[i]);
    return work / (THREADS * end);
}

/* Each thread takes from its own range of tasks, and then from the next that has some left. */
static double forward_busy_share(const attention_problem *p) {
    const int64_t count = attention_forward_task_count(p);
    int64_t next[THREADS];
    double clocks[THREADS] = {0}, work = 0;
    for (int i = 0; i < THREADS; i++)
        next[i] = count * i / THREADS;
    for (int64_t done = 0; done < count; done++) {
        const int thread = earliest(clocks);
        int range = thread;
        while (next[range] == count * (range + 1) / THREADS)
            range = (range + 1) % THREADS;
        const int64_t block = attention_forward_task(p, next[range]++).first / QUERY_BLOCK;
        const double cost = block < BLOCKS ? 2 * ((double)block + 0.625) : 0;
        clocks[thread] += cost, work += cost;
    }
    return busy_share(clocks, work);
}

/* Of a pair's five products, the third and fourth hold the lock of the block of keys. */
static double backward_busy_share(const attention_problem *p) {
    arena memory = {.base =
                        guarded_bytes(attention_shared_bytes(p->cu_seqlens[8], 8, p->kv_heads))};
    const attention_pipeline pipeline = attention_plan_pipeline(p, &memory);
    double clocks[THREADS] = {0}, work = 0, *released = zero_doubles(8 * p->kv_heads * BLOCKS);
    assert_int_equal(pipeline.tasks, 8 * p->heads * BLOCKS);
    for (int64_t i = 0; i < pipeline.tasks; i++) {
        const attention_task task = attention_pipeline_task(p, &pipeline, i);
        const int64_t own = task.first / QUERY_BLOCK,
                      group = task.sequence * p->kv_heads + task.head / (p->heads / p->kv_heads);
        double *clock = &clocks[earliest(clocks)], *locks = released + group * BLOCKS;
        for (int64_t block = 0; block <= own; block++) {
            const double product = block < own ? 1 : 0.625;
            locks[block] = fmax(*clock + 2 * product, locks[block]) + 2 * product;
            *clock = locks[block] + product, work += 5 * product;
        }
    }
    return busy_share(clocks, work);
}

TEST(the_tasks_keep_96_threads_busy) {
    const attention_problem problems[] = {modelled_problem(6, 6), modelled_problem(9, 3)};
    for (int i = 0; i < COUNT_OF(problems); i++) {
        assert_near(forward_busy_share(&problems[i]), 0.95, 0.05);
        assert_near(backward_busy_share(&problems[i]), 0.95, 0.05);
    }
}
