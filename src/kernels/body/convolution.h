/* The short causal convolution of each channel, and its gradients. */
#pragma once

#include "kernels/body/elements.h"

ALWAYS_INLINE void convolve_as(orthic_dtype dtype, const short_convolution *c, int64_t first,
                               int64_t end, void *y) {
    const int64_t width = c->width;
    const void *x = c->x;
    const float *weights = c->weights;
    for (int64_t row = first; row < end; row++) {
        const int64_t taps = min_i64(c->taps, c->positions[row] + 1);
        for (int64_t i = 0; i < width; i += VF_LANES) {
            const int64_t at = row * width + i, left = width - i;
            vf sum = vf_load_as(dtype, x, at, left);
            for (int64_t j = 0; j < taps; j++)
                sum = vf_fma(vf_load_upto(weights + j * width + i, left),
                             vf_load_as(dtype, x, at - j * width, left), sum);
            vf_store_as(dtype, y, at, sum, left, false);
        }
    }
}

static void convolve(const short_convolution *c, int64_t first, int64_t end, void *y) {
    if (c->dtype == ORTHIC_FLOAT32)
        convolve_as(ORTHIC_FLOAT32, c, first, end, y);
    else
        convolve_as(ORTHIC_BFLOAT16, c, first, end, y);
}

/* A column at a time, so that each tap's sum stays in a register. */
ALWAYS_INLINE void convolve_gradient_as(orthic_dtype dtype, const short_convolution *c,
                                        int64_t first, int64_t end, const float *dy, float *dx,
                                        float *dweights) {
    const int64_t width = c->width, rows = c->rows, taps = c->taps;
    const int32_t *positions = c->positions;
    const void *inputs = c->x;
    for (int64_t i = 0; i < width; i += VF_LANES) {
        const int64_t left = width - i;
        vf weights[MAX_TAPS], sums[MAX_TAPS];
        UNROLL
        for (int64_t j = 0; j < MAX_TAPS; j++) {
            weights[j] = j < taps ? vf_load_upto(c->weights + j * width + i, left) : vf_zero();
            sums[j] = vf_zero();
        }
        for (int64_t row = first; row < end; row++) {
            const int64_t at = row * width + i;
            const vf x = vf_load_as(dtype, inputs, at, left);
            vf sum = vf_load_upto(dy + at, left);
            UNROLL
            for (int64_t j = 0; j < MAX_TAPS; j++)
                if (j < taps && row + j < rows && positions[row + j] >= j) {
                    const vf later = vf_load_upto(dy + at + j * width, left);
                    sum = vf_fma(weights[j], later, sum), sums[j] = vf_fma(x, later, sums[j]);
                }
            vf_store_upto(dx + at, sum, left);
        }
        UNROLL
        for (int64_t j = 0; j < MAX_TAPS; j++)
            if (j < taps)
                vf_store_upto(dweights + j * width + i, sums[j], left);
    }
}

static void convolve_gradient(const short_convolution *c, int64_t first, int64_t end,
                              const float *dy, float *dx, float *dweights) {
    if (c->dtype == ORTHIC_FLOAT32)
        convolve_gradient_as(ORTHIC_FLOAT32, c, first, end, dy, dx, dweights);
    else
        convolve_gradient_as(ORTHIC_BFLOAT16, c, first, end, dy, dx, dweights);
}
