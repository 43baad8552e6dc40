/* Functions built on whichever set's header was included before this one. */
#pragma once

#include <math.h>
#include <stdint.h>
#include <string.h>

/* For bodies whose constant arguments must fold, so that their arrays live in registers. Test
 * builds with sanitizers or emulation compile several times faster without that. */
#ifdef INLINING_IS_OPTIONAL
#define ALWAYS_INLINE static inline
#else
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#endif
#ifdef __clang__
#define UNROLL _Pragma("clang loop unroll(full)")
#else
#define UNROLL _Pragma("GCC unroll 16")
#endif

static inline vf vf_zero(void) { return vf_splat(0); }

static inline vf vf_abs(vf x) { return vf_max(x, vf_sub(vf_zero(), x)); }

static inline vf vf_relu2(vf x) {
    vf relu = vf_max(vf_zero(), x);
    return vf_mul(relu, relu);
}

/* The bits of the lanes, with C's operators. */
typedef uint32_t vbits __attribute__((vector_size(sizeof(vf))));

static inline vbits vf_bits(vf x) {
    vbits bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

static inline vf vf_of_bits(vbits bits) {
    vf x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

static inline vf vf_from_int32(vf x) {
    typedef int32_t integers __attribute__((vector_size(sizeof(vf))));
    typedef float floats __attribute__((vector_size(sizeof(vf))));
    return vf_of_bits((vbits) __builtin_convertvector((integers)vf_bits(x), floats));
}

static inline vf vf_magnitude(vf x) { return vf_of_bits(vf_bits(x) & 0x7fffffff); }

/* The larger of `largest` and |x|; not finite if either is not. */
static inline vf vf_max_magnitude(vf largest, vf x) {
    return vf_max(largest, vf_min(vf_magnitude(x), vf_splat(INFINITY)));
}

/* Whole vectors, but no further than the `left` > 0 elements that remain. */
static inline vf vf_load_upto(const float *p, int64_t left) {
    return __builtin_expect(left >= VF_LANES, 1) ? vf_load(p) : vf_load_part(p, (int)left);
}

static inline void vf_store_upto(float *p, vf x, int64_t left) {
    if (__builtin_expect(left >= VF_LANES, 1))
        vf_store(p, x);
    else
        vf_store_part(p, x, (int)left);
}

/* 0, 1, 2, ... */
static inline vf vf_lane_numbers(void) {
    static const float numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return vf_load(numbers);
}

/* The first `left` lanes of x, and `rest` in the others. */
static inline vf vf_keep_upto(vf x, int64_t left, vf rest) {
    if (__builtin_expect(left >= VF_LANES, 1))
        return x;
    return vf_if_less(vf_lane_numbers(), vf_splat((float)left), x, rest);
}

/* e^x for x <= 88, within 3e-7. Exactly 0 below -87.7, minus infinity included; NaN stays NaN. */
static inline vf vf_exp(vf x) {
    /* Adding 1.5 * 2^23 rounds to an integer n in the low bits; 127 is the exponent's bias. */
    const vf shifter = vf_splat(0x1.8p23f + 127);
    x = vf_max(vf_splat(-88), x);
    vf shifted = vf_fma(x, vf_splat(1.44269504f), shifter);
    vf n = vf_sub(shifted, shifter);
    vf r = vf_fma(n, vf_splat(-0.693359375f), x); /* ln 2 in two parts, the first exact */
    r = vf_fma(n, vf_splat(2.12194440e-4f), r);
    vf series = vf_fma(r, vf_splat(1.0f / 720), vf_splat(1.0f / 120));
    series = vf_fma(r, series, vf_splat(1.0f / 24));
    series = vf_fma(r, series, vf_splat(1.0f / 6));
    series = vf_fma(r, series, vf_splat(0.5f));
    series = vf_fma(r, series, vf_splat(1));
    series = vf_fma(r, series, vf_splat(1));
    return vf_mul(series, vf_low_bits_as_exponent(shifted));
}

static inline vf vf_sigmoid_denominator(vf x) {
    return vf_add(vf_splat(1), vf_exp(vf_min(vf_splat(88), vf_sub(vf_zero(), x))));
}

static inline vf vf_sigmoid(vf x) { return vf_div(vf_splat(1), vf_sigmoid_denominator(x)); }
