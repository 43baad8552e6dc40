/* Sums and linear combinations of flat arrays. */
#pragma once

#include <float.h>

#include "kernels/body/fetch.h"

static inline float dot(const float *x, const float *y, int64_t count) {
    enum { CHAINS = 4 };
    vf sums[CHAINS] = {vf_zero(), vf_zero(), vf_zero(), vf_zero()};
    int64_t i = 0;
    for (; i + CHAINS * VF_LANES <= count; i += CHAINS * VF_LANES) {
        UNROLL
        for (int64_t c = 0; c < CHAINS; c++)
            sums[c] = vf_fma(vf_load(x + i + c * VF_LANES), vf_load(y + i + c * VF_LANES), sums[c]);
    }
    for (; i < count; i += VF_LANES)
        sums[0] = vf_fma(vf_load_upto(x + i, count - i), vf_load_upto(y + i, count - i), sums[0]);
    return vf_sum_lanes(vf_add(vf_add(sums[0], sums[1]), vf_add(sums[2], sums[3])));
}

/* For a piece whose squares left float32's range: scaled by an exact power of two. */
static double sum_scaled_squares(const float *x, int64_t count, float factor) {
    vf sum = vf_zero();
    for (int64_t i = 0; i < count; i += VF_LANES) {
        vf scaled = vf_mul(vf_load_upto(x + i, count - i), vf_splat(factor));
        sum = vf_fma(scaled, scaled, sum);
    }
    return (double)vf_sum_lanes(sum) / factor / factor;
}

static double sum_squares(const float *x, int64_t count) {
    enum { PIECE = 256 * VF_LANES };
    double total = 0;
    for (int64_t i = 0; i < count; i += PIECE) {
        int64_t length = min_i64(PIECE, count - i);
        float sum = dot(x + i, x + i, length);
        if (sum > 0x1p-80f && sum <= FLT_MAX)
            total += sum;
        else
            total += sum_scaled_squares(x + i, length, sum < 1 ? 0x1p90f : 0x1p-72f);
    }
    return total;
}

static void scale(float *out, float a, const float *x, int64_t count) {
    for (int64_t i = 0; i < count; i += VF_LANES)
        vf_store_upto(out + i, vf_mul(vf_splat(a), vf_load_upto(x + i, count - i)), count - i);
}

static void combine(float *out, float a, const float *x, float b, const float *y, int64_t count) {
    for (int64_t i = 0; i < count; i += VF_LANES) {
        vf second = vf_mul(vf_splat(b), vf_load_upto(y + i, count - i));
        vf_store_upto(out + i, vf_fma(vf_splat(a), vf_load_upto(x + i, count - i), second),
                      count - i);
    }
}

static void affine(float *y, const float *x, const float *gain, const float *bias, int64_t count) {
    for (int64_t i = 0; i < count; i += VF_LANES) {
        const int64_t left = count - i;
        const vf shift = bias ? vf_load_upto(bias + i, left) : vf_zero();
        vf_store_upto(y + i, vf_fma(vf_load_upto(x + i, left), vf_load_upto(gain + i, left), shift),
                      left);
    }
}

static void add_scaled(float *sums, const float *x, const float *factor, int64_t count) {
    for (int64_t i = 0; i < count; i += VF_LANES) {
        const int64_t left = count - i;
        const vf other = factor ? vf_load_upto(factor + i, left) : vf_splat(1);
        vf_store_upto(sums + i,
                      vf_fma(vf_load_upto(x + i, left), other, vf_load_upto(sums + i, left)), left);
    }
}

static float sum_of(const float *x, int64_t count) {
    enum { CHAINS = 4, STEP = CHAINS * VF_LANES };
    vf sums[CHAINS] = {0};
    int64_t at = 0;
    for (; at + STEP <= count; at += STEP) {
        UNROLL
        for (int64_t i = 0; i < CHAINS; i++)
            sums[i] = vf_add(sums[i], vf_load(x + at + i * VF_LANES));
    }
    for (; at < count; at += VF_LANES)
        sums[0] = vf_add(sums[0], vf_load_upto(x + at, count - at));
    return vf_sum_lanes(vf_add(vf_add(sums[0], sums[1]), vf_add(sums[2], sums[3])));
}
