/* NEON on 64-bit Arm. scalar.h has the contract. */
#pragma once

#include <arm_neon.h>
#include <string.h>

typedef float32x4_t vf;
enum { VF_LANES = 4, VF_REGISTERS = 32 };

static inline vf vf_splat(float x) { return vdupq_n_f32(x); }
static inline vf vf_load(const float *p) { return vld1q_f32(p); }
static inline void vf_store(float *p, vf x) { vst1q_f32(p, x); }

static inline vf vf_load_part(const float *p, int count) {
    vf x = vld1q_lane_f32(p, vdupq_n_f32(0), 0);
    if (count > 1)
        x = vld1q_lane_f32(p + 1, x, 1);
    if (count > 2)
        x = vld1q_lane_f32(p + 2, x, 2);
    return x;
}

static inline void vf_store_part(float *p, vf x, int count) {
    vst1q_lane_f32(p, x, 0);
    if (count > 1)
        vst1q_lane_f32(p + 1, x, 1);
    if (count > 2)
        vst1q_lane_f32(p + 2, x, 2);
}

static inline vf vf_add(vf a, vf b) { return vaddq_f32(a, b); }
static inline vf vf_sub(vf a, vf b) { return vsubq_f32(a, b); }
static inline vf vf_mul(vf a, vf b) { return vmulq_f32(a, b); }
static inline vf vf_div(vf a, vf b) { return vdivq_f32(a, b); }
static inline vf vf_sqrt(vf x) { return vsqrtq_f32(x); }
static inline vf vf_min(vf a, vf b) { return vminq_f32(a, b); }
static inline vf vf_max(vf a, vf b) { return vmaxq_f32(a, b); }
static inline vf vf_fma(vf a, vf b, vf c) { return vfmaq_f32(c, a, b); }
static inline vf vf_fnma(vf a, vf b, vf c) { return vfmsq_f32(c, a, b); }
static inline vf vf_if_less(vf a, vf b, vf yes, vf no) {
    return vbslq_f32(vcltq_f32(a, b), yes, no);
}

static inline vf vf_low_bits_as_exponent(vf x) {
    return vreinterpretq_f32_u32(vshlq_n_u32(vreinterpretq_u32_f32(x), 23));
}

static inline float vf_sum_lanes(vf x) { return vaddvq_f32(x); }
static inline float vf_max_lanes(vf x) { return vmaxvq_f32(x); }

static inline __attribute__((always_inline)) void vf_transpose(vf rows[VF_LANES]) {
    vf low02 = vzip1q_f32(rows[0], rows[2]), high02 = vzip2q_f32(rows[0], rows[2]);
    vf low13 = vzip1q_f32(rows[1], rows[3]), high13 = vzip2q_f32(rows[1], rows[3]);
    rows[0] = vzip1q_f32(low02, low13);
    rows[1] = vzip2q_f32(low02, low13);
    rows[2] = vzip1q_f32(high02, high13);
    rows[3] = vzip2q_f32(high02, high13);
}

static inline vf vf_lane_sums(const vf rows[VF_LANES]) {
    return vpaddq_f32(vpaddq_f32(rows[0], rows[1]), vpaddq_f32(rows[2], rows[3]));
}

typedef uint16x4_t vh;
static inline vh vh_load(const uint16_t *p) { return vld1_u16(p); }
static inline void vh_store(uint16_t *p, vh x) { vst1_u16(p, x); }
static inline vf vf_from_float16(vh x) { return vcvt_f32_f16(vreinterpret_f16_u16(x)); }
static inline vh vf_to_float16(vf x) { return vreinterpret_u16_f16(vcvt_f16_f32(x)); }
static inline vf vf_from_bfloat16(vh x) { return vreinterpretq_f32_u32(vshll_n_u16(x, 16)); }

static inline vh vf_to_bfloat16(vf x) {
    uint32x4_t bits = vreinterpretq_u32_f32(x);
    uint32x4_t is_odd = vandq_u32(vshrq_n_u32(bits, 16), vdupq_n_u32(1));
    bits = vaddq_u32(bits, vaddq_u32(is_odd, vdupq_n_u32(0x7fff)));
    return vshrn_n_u32(vornq_u32(bits, vceqq_f32(x, x)), 16);
}

static inline vf vf_load_bytes(const uint8_t *p) {
    uint32_t four;
    memcpy(&four, p, sizeof four);
    return vreinterpretq_f32_u32(vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(four)))));
}

static inline void vf_store_bytes(uint8_t *p, vf x) {
    const uint16x4_t halves = vmovn_u32(vreinterpretq_u32_f32(x));
    const uint32_t four =
        vget_lane_u32(vreinterpret_u32_u8(vmovn_u16(vcombine_u16(halves, halves))), 0);
    memcpy(p, &four, sizeof four);
}

/* From intrinsics, compilers take all the products first and spill the sums. */
static inline vf vf_dot_int16(vf a, vf b, vf sums) {
    vf low, high;
    __asm__("smull %1.4s, %3.4h, %4.4h\n\t"
            "smull2 %2.4s, %3.8h, %4.8h\n\t"
            "addp %1.4s, %1.4s, %2.4s\n\t"
            "add %0.4s, %0.4s, %1.4s"
            : "+w"(sums), "=&w"(low), "=&w"(high)
            : "w"(a), "w"(b));
    return sums;
}

/* Arm's cores notice a stream of stores by themselves. */
static inline void vf_stream(float *p, vf x) { vf_store(p, x); }
static inline void vh_stream(uint16_t *p, vh x) { vh_store(p, x); }
static inline void stream_fence(void) {}

static inline vf vf_held(vf x) { return x; }

static inline vf vf_before_loads(vf x) {
    __asm__ volatile("" : "+w"(x) : : "memory");
    return x;
}

typedef float64x2_t vd;
enum { VD_LANES = 2 };
static inline vd vd_splat(double x) { return vdupq_n_f64(x); }
static inline vd vd_load(const double *p) { return vld1q_f64(p); }
static inline void vd_store(double *p, vd x) { vst1q_f64(p, x); }
static inline vd vd_fma(vd a, vd b, vd c) { return vfmaq_f64(c, a, b); }
