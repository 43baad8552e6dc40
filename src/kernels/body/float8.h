/* The two float8 formats. The dtype is meant to be a constant at each call. */
#pragma once

#include <float.h>

#include "base/dtypes/float8_format.h"

/* Read as if its exponent were not special, a subnormal v comes out as (v + least_normal) / 2. Both
 * directions use that to take subnormals and normals in one way. */
ALWAYS_INLINE vf vf_decoded(orthic_dtype dtype, vbits codes) {
    const float8_format f = float8_format_of(dtype);
    const vbits bits = ((codes & 0x7f) << f.shift) + f.rebias;
    const vf plain = vf_of_bits(bits);
    vf value = vf_min(plain, vf_fma(plain, vf_splat(2), vf_splat(-f.least_normal)));
    value = vf_if_less(vf_splat(f.largest), plain, vf_of_bits(bits | 0x7f800000), value);
    return vf_of_bits(vf_bits(value) | (codes & 0x80) << 24);
}

/* To nearest with ties to even, for a magnitude in the format's range. */
ALWAYS_INLINE vf vf_rounded_to_float8(orthic_dtype dtype, vf magnitude) {
    const float8_format f = float8_format_of(dtype);
    const vbits binade = vf_bits(vf_max(vf_splat(f.least_normal), magnitude)) & 0x7f800000;
    /* Next to this power of two, floats lie as far apart as the format's values do here. */
    const vf coarse = vf_of_bits(binade + (f.shift << 23));
    return vf_sub(vf_add(magnitude, coarse), coarse);
}

ALWAYS_INLINE vbits vf_encoded(orthic_dtype dtype, vf x, vf scale) {
    const float8_format f = float8_format_of(dtype);
    const vbits scaled = vf_bits(vf_mul(x, scale)), zeros = vf_bits(vf_zero());
    const vf least = vf_splat(f.least_normal),
             magnitude = vf_min(vf_splat(f.largest), vf_of_bits(scaled & 0x7fffffff));
    const vf rounded = vf_rounded_to_float8(dtype, magnitude),
             plain = vf_max(rounded, vf_mul(vf_add(rounded, least), vf_splat(0.5f)));
    vf code =
        vf_if_less(magnitude, vf_splat(INFINITY),
                   vf_of_bits((vf_bits(plain) - f.rebias) >> f.shift), vf_of_bits(zeros + 0x7f));
    code = vf_if_less(vf_splat(FLT_MAX), vf_of_bits(vf_bits(x) & 0x7fffffff),
                      vf_of_bits(zeros + f.infinity), code);
    return vf_bits(code) | (scaled >> 24 & 0x80);
}

static __attribute__((noinline)) vf load_codes_part(const uint8_t *codes, int64_t count) {
    uint8_t padded[VF_LANES] = {0};
    memcpy(padded, codes, (size_t)count);
    return vf_load_bytes(padded);
}

/* No further than the `left` > 0 codes that remain. */
ALWAYS_INLINE vf vf_load_float8(orthic_dtype dtype, const uint8_t *codes, int64_t left) {
    return vf_decoded(dtype, vf_bits(__builtin_expect(left >= VF_LANES, 1)
                                         ? vf_load_bytes(codes)
                                         : load_codes_part(codes, left)));
}

ALWAYS_INLINE void encode_as(orthic_dtype dtype, const float *x, const float *scales, int64_t step,
                             uint8_t *codes, int64_t count) {
    const vf first = vf_splat(*scales);
    int64_t i = 0;
    for (; i + VF_LANES <= count; i += VF_LANES)
        vf_store_bytes(codes + i, vf_of_bits(vf_encoded(dtype, vf_load(x + i),
                                                        step ? vf_load(scales + i) : first)));
    if (i >= count)
        return;
    uint8_t last[VF_LANES];
    vf_store_bytes(last,
                   vf_of_bits(vf_encoded(dtype, vf_load_upto(x + i, count - i),
                                         step ? vf_load_upto(scales + i, count - i) : first)));
    memcpy(codes + i, last, (size_t)(count - i));
}

static inline void encode(orthic_dtype dtype, const float *x, const float *scales, int64_t step,
                          uint8_t *codes, int64_t count) {
    if (dtype == ORTHIC_FLOAT8_E4M3)
        encode_as(ORTHIC_FLOAT8_E4M3, x, scales, step, codes, count);
    else
        encode_as(ORTHIC_FLOAT8_E5M2, x, scales, step, codes, count);
}

static inline void decode(orthic_dtype dtype, const uint8_t *codes, const float *scales,
                          int64_t step, float *x, int64_t count) {
    for (int64_t i = 0; i < count; i += VF_LANES) {
        const vf scale = step ? vf_load_upto(scales + i, count - i) : vf_splat(*scales);
        vf_store_upto(x + i, vf_div(vf_load_float8(dtype, codes + i, count - i), scale), count - i);
    }
}

static inline float largest_magnitude(const float *x, int64_t count) {
    enum { CHAINS = 4 };
    vf largest[CHAINS] = {vf_zero(), vf_zero(), vf_zero(), vf_zero()};
    int64_t i = 0;
    for (; i + CHAINS * VF_LANES <= count; i += CHAINS * VF_LANES) {
        UNROLL
        for (int64_t c = 0; c < CHAINS; c++)
            largest[c] = vf_max_magnitude(largest[c], vf_load(x + i + c * VF_LANES));
    }
    for (; i < count; i += VF_LANES)
        largest[0] = vf_max_magnitude(largest[0], vf_load_upto(x + i, count - i));
    return vf_max_lanes(vf_max(vf_max(largest[0], largest[1]), vf_max(largest[2], largest[3])));
}

static inline void raise_magnitudes(float *largest, const float *x, int64_t count) {
    for (int64_t i = 0; i < count; i += VF_LANES) {
        const int64_t left = count - i;
        vf_store_upto(largest + i,
                      vf_max_magnitude(vf_load_upto(largest + i, left), vf_load_upto(x + i, left)),
                      left);
    }
}
