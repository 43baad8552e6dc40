/* Rounding to MXFP8. The results are stored as bfloat16, which holds each of them exactly. */
#pragma once

#include "kernels/body/elements.h"
#include "kernels/body/float8.h"

/* The least power of two that brings `largest` into e4m3's range. Infinite if that is not finite.
 */
ALWAYS_INLINE vf mx_scale(vf largest) {
    const vf quotient = vf_div(largest, vf_splat(float8_format_of(ORTHIC_FLOAT8_E4M3).largest));
    return vf_of_bits((vf_bits(vf_max(quotient, vf_splat(FLT_MIN))) + 0x7fffff) & 0x7f800000);
}

/* An infinite scale has the inverse 0, which makes its whole block NaN. */
ALWAYS_INLINE void store_mx(uint16_t *to, vf x, vf scale, vf inverse, int64_t left) {
    const vf scaled = vf_mul(x, inverse),
             rounded = vf_rounded_to_float8(ORTHIC_FLOAT8_E4M3, vf_magnitude(scaled)),
             value = vf_of_bits(vf_bits(rounded) | (vf_bits(x) & 0x80000000));
    vf_store_as(ORTHIC_BFLOAT16, to, 0, vf_mul(value, scale), left, false);
}

ALWAYS_INLINE void round_mx_block(const float *x, uint16_t *to, int64_t count) {
    vf largest = vf_zero();
    for (int64_t i = 0; i < count; i += VF_LANES)
        largest = vf_max_magnitude(largest, vf_load_upto(x + i, count - i));
    const vf scale = mx_scale(vf_splat(vf_max_lanes(largest))),
             inverse = vf_div(vf_splat(1), scale);
    for (int64_t i = 0; i < count; i += VF_LANES)
        store_mx(to + i, vf_load_upto(x + i, count - i), scale, inverse, count - i);
}

static void round_mx_row(const float *x, uint16_t *to, int64_t count) {
    int64_t i = 0;
    for (; i + MX_BLOCK <= count; i += MX_BLOCK)
        round_mx_block(x + i, to + i, MX_BLOCK);
    if (i < count)
        round_mx_block(x + i, to + i, count - i);
}

/* Row by row through a strip: a block's own rows may all fall into one set of the cache. */
static void round_mx_columns(const float *x, int64_t stride, int64_t rows, int64_t cols,
                             uint16_t *to) {
    enum { STRIP = 256 };
    vf scales[STRIP / VF_LANES], inverses[STRIP / VF_LANES];
    for (int64_t first = 0; first < cols; first += STRIP) {
        const int64_t width = min_i64(STRIP, cols - first), vectors = ceil_div(width, VF_LANES);
        for (int64_t v = 0; v < vectors; v++)
            scales[v] = vf_zero();
        for (int64_t row = 0; row < rows; row++)
            for (int64_t v = 0, i = 0; v < vectors; v++, i += VF_LANES)
                scales[v] = vf_max_magnitude(scales[v],
                                             vf_load_upto(x + row * stride + first + i, width - i));
        for (int64_t v = 0; v < vectors; v++)
            scales[v] = mx_scale(scales[v]), inverses[v] = vf_div(vf_splat(1), scales[v]);
        for (int64_t row = 0; row < rows; row++)
            for (int64_t v = 0, i = 0; v < vectors; v++, i += VF_LANES)
                store_mx(to + row * cols + first + i,
                         vf_load_upto(x + row * stride + first + i, width - i), scales[v],
                         inverses[v], width - i);
    }
}
