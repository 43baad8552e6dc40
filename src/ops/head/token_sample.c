#include "ops/head/token_sample.h"

#include <float.h>
#include <math.h>

#include "base/dtypes/half.h"
#include "base/random.h"

/* A scan skips whole runs of these lengths by their sums. */
enum { LONG_RUN = 256, SHORT_RUN = 32 };

typedef struct {
    token_sample *sample;
    float share, to_next;
} systematic_scan;

/* The row's own bits give the random start, so its place in a batch does not matter. */
static systematic_scan begin_scan(token_sample *sample, uint64_t number) {
    const float share = (float)(sample->mass / SAMPLE_SHARES);
    return (systematic_scan){
        .sample = sample,
        .share = share,
        .to_next = share * (float)(1 - random_uniform(sample->key ^ float_bits(share), number))};
}

static inline void offer(systematic_scan *scan, int64_t token, float weight) {
    token_sample *s = scan->sample;
    const bool is_exact = weight >= scan->share;
    if ((!is_exact && (scan->to_next -= weight) > 0) || s->count == SAMPLE_ROOM)
        return;
    s->tokens[s->count] = (int32_t)token, s->weights[s->count++] = is_exact ? weight : scan->share;
    scan->to_next += is_exact ? 0 : scan->share;
}

static bool skips(const kernel_table *kernels, systematic_scan *scan, const float *weights,
                  int64_t count) {
    const float sum = kernels->sum(weights, count);
    if (sum >= scan->to_next)
        return false;
    scan->to_next -= sum;
    return true;
}

static void draw(const kernel_table *kernels, token_sample *sample, const float *weights,
                 int64_t first, int64_t count) {
    systematic_scan scan = begin_scan(sample, (uint64_t)first);
    for (int64_t at = 0; at < count && scan.share > 0;) {
        const int64_t end = min_i64(count, at + SHORT_RUN);
        if (at % LONG_RUN == 0 &&
            skips(kernels, &scan, weights + at, min_i64(LONG_RUN, count - at)))
            at += LONG_RUN;
        else if (skips(kernels, &scan, weights + at, end - at))
            at = end;
        else
            for (; at < end; at++)
                offer(&scan, first + at, weights[at]);
    }
}

static void thin_out(token_sample *sample) {
    const int32_t count = sample->count;
    systematic_scan scan = begin_scan(sample, UINT64_MAX);
    sample->count = 0;
    for (int32_t i = 0; i < count; i++)
        offer(&scan, sample->tokens[i], sample->weights[i]);
}

void token_sample_begin(token_sample *sample, uint64_t key) {
    sample->key = random_mix(key), sample->mass = 0, sample->max = -FLT_MAX, sample->count = 0;
}

void token_sample_add(const kernel_table *kernels, token_sample *sample, float *logits,
                      int64_t first, int64_t count, bool draws) {
    const float highest = kernels->maximum(logits, count);
    if (highest > sample->max) {
        const double correction = exp((double)sample->max - highest);
        kernels->scale(sample->weights, (float)correction, sample->weights, sample->count);
        sample->mass *= correction, sample->max = highest;
    }
    sample->mass += kernels->exponentiate(logits, count, sample->max, 1);
    if (!draws)
        return;
    /* A slice adds a token for each share at most, and a few by rounding. */
    if (sample->count > SAMPLE_ROOM - SAMPLE_SHARES - SAMPLE_SHARES / 8)
        thin_out(sample);
    draw(kernels, sample, logits, first, count);
}

void token_sample_finish(token_sample *sample) {
    if (sample->count > SAMPLE_SHARES)
        thin_out(sample);
}
