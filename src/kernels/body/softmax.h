/* Softmax for attention and for the loss. Attention's scores are transposed, a query to a lane,
 * so its maxima and sums need no work across lanes. */
#pragma once

#include <math.h>

#include "kernels/body/vector.h"

/* Minus infinity in the lanes whose query cannot see `key`. Lane 0 sees the keys below `visible`:
 * the last `window` of them, or all if that is 0. */
ALWAYS_INLINE vf load_visible(const float *scores, int64_t key, int64_t visible, int64_t window) {
    vf score = vf_load(scores + key * QUERY_BLOCK);
    if (window && key - visible + window < VF_LANES - 1)
        score = vf_if_less(vf_lane_numbers(), vf_splat((float)(key - visible + window + 1)), score,
                           vf_splat(-INFINITY));
    if (key < visible)
        return score;
    return vf_if_less(vf_splat((float)(key - visible)), vf_lane_numbers(), score,
                      vf_splat(-INFINITY));
}

ALWAYS_INLINE void softmax_lanes(float *scores, int64_t keys, int64_t visible, int64_t window,
                                 float *max, float *sum, float *correction) {
    vf largest = vf_load(max), total = vf_zero();
    for (int64_t key = 0; key < keys; key++)
        largest = vf_max(largest, load_visible(scores, key, visible, window));
    for (int64_t key = 0; key < keys; key++) {
        vf weight = vf_exp(vf_sub(load_visible(scores, key, visible, window), largest));
        vf_store(scores + key * QUERY_BLOCK, weight);
        total = vf_add(total, weight);
    }
    const vf factor = vf_exp(vf_sub(vf_load(max), largest));
    vf_store(correction, factor);
    vf_store(max, largest);
    vf_store(sum, vf_fma(vf_load(sum), factor, total));
}

/* Here and in the gradient, the loops without a window are compiled without its test. */
static void causal_softmax(float *scores, int64_t keys, int64_t visible, int64_t window, float *max,
                           float *sum, float *correction) {
    for (int i = 0; i < QUERY_GROUP; i += VF_LANES) {
        if (window)
            softmax_lanes(scores + i, keys, visible + i, window, max + i, sum + i, correction + i);
        else
            softmax_lanes(scores + i, keys, visible + i, 0, max + i, sum + i, correction + i);
    }
}

ALWAYS_INLINE void softmax_gradient_lanes(float *scores, float *dp, int64_t keys, int64_t visible,
                                          int64_t window, vf logsumexp, vf delta) {
    for (int64_t key = 0; key < keys; key++) {
        int64_t at = key * QUERY_BLOCK;
        vf weight = vf_exp(vf_sub(load_visible(scores, key, visible, window), logsumexp));
        vf_store(scores + at, weight);
        vf_store(dp + at, vf_mul(weight, vf_sub(vf_load(dp + at), delta)));
    }
}

static void causal_softmax_gradient(float *scores, float *dp, int64_t keys, int64_t visible,
                                    int64_t window, const float *logsumexp, const float *delta) {
    for (int i = 0; i < QUERY_GROUP; i += VF_LANES) {
        vf shift = vf_load(logsumexp + i), mean = vf_load(delta + i);
        if (window)
            softmax_gradient_lanes(scores + i, dp + i, keys, visible + i, window, shift, mean);
        else
            softmax_gradient_lanes(scores + i, dp + i, keys, visible + i, 0, shift, mean);
    }
}

static inline vf load_logits(const float *logits, int64_t left) {
    return vf_keep_upto(vf_load_upto(logits, left), left, vf_splat(-INFINITY));
}

static float maximum(const float *x, int64_t count) {
    vf largest = vf_splat(-INFINITY);
    for (int64_t i = 0; i < count; i += VF_LANES)
        largest = vf_max(largest, load_logits(x + i, count - i));
    return vf_max_lanes(largest);
}

ALWAYS_INLINE double exponentiate_scaled(float *x, int64_t count, float max, float factor) {
    enum { PIECE = 256 * VF_LANES }; /* keeps the sum over a large vocabulary accurate */
    double total = 0;
    for (int64_t start = 0; start < count; start += PIECE) {
        vf sum = vf_zero();
        for (int64_t i = start; i < min_i64(count, start + PIECE); i += VF_LANES) {
            const vf shifted = vf_sub(load_logits(x + i, count - i), vf_splat(max)),
                     odds = vf_exp(factor == 1 ? shifted : vf_mul(shifted, vf_splat(factor)));
            vf_store_upto(x + i, odds, count - i);
            sum = vf_add(sum, odds);
        }
        total += vf_sum_lanes(sum);
    }
    return total;
}

static double exponentiate(float *x, int64_t count, float max, float factor) {
    return factor == 1 ? exponentiate_scaled(x, count, max, 1)
                       : exponentiate_scaled(x, count, max, factor);
}

static float cross_entropy(float *logits, int64_t count, int64_t target, float weight) {
    const float max = maximum(logits, count), margin = max - logits[target];
    const double total = exponentiate(logits, count, max, 1);
    if (weight != 0) {
        scale(logits, weight / (float)total, logits, count);
        logits[target] -= weight;
    }
    return logf((float)total) + margin;
}
