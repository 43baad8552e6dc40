#include <math.h>
#include <string.h>

#include "ops/attention/paged.h"
#include "support/arrays.h"

enum { LAYERS = 2, LENGTH = 300, PAGES = (LENGTH + PAGE_TOKENS - 1) / PAGE_TOKENS };

/* One sequence's q, k and v side by side, with a spare column. */
static paged_attention_problem random_problem(int64_t heads, int64_t kv_heads, int64_t size,
                                              int64_t window, orthic_dtype dtype) {
    const int64_t stride = (heads + 2 * kv_heads) * size + 1;
    const float *qkv = random_floats(LENGTH * stride);
    return (paged_attention_problem){.layer = 1,
                                     .dtype = dtype,
                                     .heads = heads,
                                     .kv_heads = kv_heads,
                                     .head_size = size,
                                     .score_divisor = size,
                                     .window = window,
                                     .q = qkv,
                                     .k = qkv + heads * size,
                                     .v = qkv + (heads + kv_heads) * size,
                                     .stride = stride};
}

static double *reference_of(const paged_attention_problem *p) {
    const int64_t size = p->head_size;
    double *out = zero_doubles(LENGTH * p->heads * size);
    for (int64_t query = 0; query < LENGTH * p->heads; query++) {
        const int64_t row = query / p->heads, head = query % p->heads,
                      column = head / (p->heads / p->kv_heads) * size;
        double total = 0, *sums = out + query * size;
        for (int64_t key = p->window ? max_i64(0, row + 1 - p->window) : 0; key <= row; key++) {
            double score = 0;
            for (int64_t j = 0; j < size; j++)
                score += (double)p->q[row * p->stride + head * size + j] *
                         p->k[key * p->stride + column + j];
            const double weight = exp(score / sqrt((double)size));
            total += weight;
            for (int64_t j = 0; j < size; j++)
                sums[j] += weight * p->v[key * p->stride + column + j];
        }
        for (int64_t j = 0; j < size; j++)
            sums[j] /= total;
    }
    return out;
}

/* In batches of the given lengths in turn, between two empty sequences. The pages start as NaN. */
static float *attend_in_steps(orthic_context *on, paged_attention_problem p, const int64_t *steps,
                              int count) {
    const int64_t width = p.heads * p.head_size,
                  bytes =
                      p.kv_heads * p.head_size * dtype_bytes(p.dtype) * LAYERS * 2 * PAGE_TOKENS;
    void *pages[PAGES];
    for (int i = 0; i < PAGES; i++)
        pages[i] = memset(guarded_bytes(bytes), 0xff, (size_t)bytes);
    float *out = p.out = filled_floats(LENGTH * width, NAN);
    assert_ok(context_reserve_workers(
        on, paged_attention_worker_bytes(p.heads / p.kv_heads, p.head_size), &error));
    for (int64_t done = 0, i = 0, rows; done < LENGTH; done += rows) {
        rows = min_i64(steps[i++ % count], LENGTH - done);
        const int64_t boundaries[] = {0, 0, rows, rows};
        const paged_sequence cached[] = {{0}, {.pages = pages, .length = done + rows}, {0}};
        paged_attention_problem step = p;
        step.sequences = 3, step.cu_seqlens = boundaries, step.cached = cached;
        paged_attention(on, &step);
        p.q += rows * p.stride, p.k += rows * p.stride, p.v += rows * p.stride;
        p.out += rows * width;
    }
    return out;
}

KERNEL_TEST(results_match_float64_and_have_the_same_bits_in_any_batches) {
    static const int64_t shapes[][4] = {{6, 2, 18, 0}, {1, 1, 64, 0}, {2, 1, 5, 70}, {50, 1, 2, 3}},
                         whole[] = {LENGTH}, ragged[] = {1, 62, 1, 1, 130, 2, 58, 1, 3};
    for (int i = 0; i < COUNT_OF(shapes); i++) {
        const orthic_dtype dtype = i % 2 ? ORTHIC_FLOAT16 : ORTHIC_FLOAT32;
        const paged_attention_problem p =
            random_problem(shapes[i][0], shapes[i][1], shapes[i][2], shapes[i][3], dtype);
        const int64_t count = LENGTH * p.heads * p.head_size;
        const float *out = attend_in_steps(context, p, whole, 1);
        assert_close(out, reference_of(&p), count, dtype == ORTHIC_FLOAT32 ? 2e-6 : 3e-3);
        assert_same_bits(out, attend_in_steps(single, p, ragged, COUNT_OF(ragged)), count);
        release_arrays();
    }
}
