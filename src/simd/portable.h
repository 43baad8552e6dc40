/* Four lanes in the compiler's generic vectors, for the microkernels of the scalar set: compilers
 * do not reliably join single floats themselves. scalar.h has the contract of the names that are
 * not described here. */
#pragma once

#include <math.h>
#include <stdint.h>
#include <string.h>

#include "base/dtypes/half.h"

enum { VF_LANES = 4, VF_REGISTERS = 16, VD_LANES = 2 };
typedef float vf __attribute__((vector_size(16)));
typedef double vd __attribute__((vector_size(16)));
typedef int32_t vi __attribute__((vector_size(16)));
typedef uint32_t vu __attribute__((vector_size(16)));
typedef uint16_t vh __attribute__((vector_size(8)));

static inline vf vf_splat(float x) { return (vf){x, x, x, x}; }
static inline vf vf_load(const float *p) {
    vf x;
    memcpy(&x, p, sizeof x);
    return x;
}
static inline void vf_store(float *p, vf x) { memcpy(p, &x, sizeof x); }
static inline vf vf_load_part(const float *p, int count) {
    return (vf){p[0], count > 1 ? p[1] : 0, count > 2 ? p[2] : 0, 0};
}
static inline void vf_store_part(float *p, vf x, int count) {
    p[0] = x[0];
    if (count > 1)
        p[1] = x[1];
    if (count > 2)
        p[2] = x[2];
}
static inline vf vf_add(vf a, vf b) { return a + b; }
static inline vf vf_sub(vf a, vf b) { return a - b; }
static inline vf vf_mul(vf a, vf b) { return a * b; }
static inline vf vf_div(vf a, vf b) { return a / b; }
static inline vf vf_sqrt(vf x) { return (vf){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])}; }
static inline vf vf_fma(vf a, vf b, vf c) { return a * b + c; }

static inline vf vf_if_less(vf a, vf b, vf yes, vf no) {
    const vi is_less = a < b;
    return (vf)((is_less & (vi)yes) | (~is_less & (vi)no));
}
static inline vf vf_min(vf a, vf b) { return vf_if_less(a, b, a, b); }
static inline vf vf_max(vf a, vf b) { return vf_if_less(b, a, a, b); }
static inline vf vf_low_bits_as_exponent(vf x) { return (vf)((vu)x << 23); }

static inline vf vf_fnma(vf a, vf b, vf c) { return c - a * b; }

static inline float vf_sum_lanes(vf x) { return (x[0] + x[2]) + (x[1] + x[3]); }

static inline float vf_max_lanes(vf x) {
    x = vf_max(x, (vf){x[2], x[3], x[0], x[1]});
    return x[0] > x[1] ? x[0] : x[1];
}

static inline void vf_transpose(vf rows[VF_LANES]) {
    const vf a = rows[0], b = rows[1], c = rows[2], d = rows[3];
    for (int i = 0; i < VF_LANES; i++)
        rows[i] = (vf){a[i], b[i], c[i], d[i]};
}

static inline vf vf_lane_sums(const vf rows[VF_LANES]) {
    vf columns[VF_LANES] = {rows[0], rows[1], rows[2], rows[3]};
    vf_transpose(columns);
    return (columns[0] + columns[1]) + (columns[2] + columns[3]);
}

#define EACH_LANE(f, x) {f((x)[0]), f((x)[1]), f((x)[2]), f((x)[3])}
static inline vh vh_load(const uint16_t *p) {
    vh x;
    memcpy(&x, p, sizeof x);
    return x;
}
static inline void vh_store(uint16_t *p, vh x) { memcpy(p, &x, sizeof x); }
static inline vf vf_from_bfloat16(vh x) { return (vf)EACH_LANE(bfloat16_to_float, x); }
static inline vf vf_from_float16(vh x) { return (vf)EACH_LANE(float16_to_float, x); }
static inline vh vf_to_bfloat16(vf x) { return (vh)EACH_LANE(float_to_bfloat16, x); }
static inline vh vf_to_float16(vf x) { return (vh)EACH_LANE(float_to_float16, x); }

static inline vf vf_load_bytes(const uint8_t *p) { return (vf)(vu){p[0], p[1], p[2], p[3]}; }
static inline void vf_store_bytes(uint8_t *p, vf x) {
    for (int i = 0; i < VF_LANES; i++)
        p[i] = (uint8_t)((vu)x)[i];
}

/* Adds to each int32 of `sums` the two products of the int16 halves of a and b, and wraps around.
 * x86 has x86_integers.h in its place. */
static inline vf vf_dot_int16(vf a, vf b, vf sums) {
    const vi low = ((vi)((vu)a << 16) >> 16) * ((vi)((vu)b << 16) >> 16),
             high = ((vi)a >> 16) * ((vi)b >> 16);
    return (vf)((vu)sums + (vu)low + (vu)high);
}

static inline void vf_stream(float *p, vf x) { vf_store(p, x); }
static inline void vh_stream(uint16_t *p, vh x) { vh_store(p, x); }
static inline vf vf_held(vf x) { return x; }

/* x itself, computed before any later load. Otherwise a compiler that schedules for a processor's
 * pipeline loads all of a tile's operands first, and has too few registers left for its sums. */
static inline vf vf_before_loads(vf x) {
#ifdef __x86_64__
    __asm__ volatile("" : "+x"(x) : : "memory");
#elif defined(__aarch64__)
    __asm__ volatile("" : "+w"(x) : : "memory");
#endif
    return x;
}

/* vd is VD_LANES doubles. */
static inline vd vd_splat(double x) { return (vd){x, x}; }
static inline vd vd_load(const double *p) { return (vd){p[0], p[1]}; }
static inline void vd_store(double *p, vd x) { memcpy(p, &x, sizeof x); }
static inline vd vd_fma(vd a, vd b, vd c) { return a * b + c; }
