/* AVX-512 F and BW. scalar.h has the contract. */
#pragma once

#include <immintrin.h>
#include <stdint.h>

typedef __m512 vf;
enum { VF_LANES = 16, VF_REGISTERS = 32 };

static inline __mmask16 first_lanes(int count) { return (__mmask16)((1u << count) - 1); }

static inline vf vf_splat(float x) { return _mm512_set1_ps(x); }
static inline vf vf_load(const float *p) { return _mm512_loadu_ps(p); }
static inline void vf_store(float *p, vf x) { _mm512_storeu_ps(p, x); }
static inline vf vf_load_part(const float *p, int count) {
    return _mm512_maskz_loadu_ps(first_lanes(count), p);
}
static inline void vf_store_part(float *p, vf x, int count) {
    _mm512_mask_storeu_ps(p, first_lanes(count), x);
}
static inline vf vf_add(vf a, vf b) { return _mm512_add_ps(a, b); }
static inline vf vf_sub(vf a, vf b) { return _mm512_sub_ps(a, b); }
static inline vf vf_mul(vf a, vf b) { return _mm512_mul_ps(a, b); }
static inline vf vf_div(vf a, vf b) { return _mm512_div_ps(a, b); }
static inline vf vf_sqrt(vf x) { return _mm512_sqrt_ps(x); }
static inline vf vf_min(vf a, vf b) { return _mm512_min_ps(a, b); }
static inline vf vf_max(vf a, vf b) { return _mm512_max_ps(a, b); }
static inline vf vf_fma(vf a, vf b, vf c) { return _mm512_fmadd_ps(a, b, c); }
static inline vf vf_fnma(vf a, vf b, vf c) { return _mm512_fnmadd_ps(a, b, c); }

static inline vf vf_if_less(vf a, vf b, vf yes, vf no) {
    return _mm512_mask_blend_ps(_mm512_cmp_ps_mask(a, b, _CMP_LT_OQ), no, yes);
}

static inline vf vf_low_bits_as_exponent(vf x) {
    return _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_castps_si512(x), 23));
}

static inline float vf_sum_lanes(vf x) { return _mm512_reduce_add_ps(x); }
static inline float vf_max_lanes(vf x) { return _mm512_reduce_max_ps(x); }

static inline __attribute__((always_inline)) void vf_transpose(vf rows[VF_LANES]) {
    vf quads[16]; /* 4x4 blocks transposed within each quarter */
#pragma GCC unroll 4
    for (int i = 0; i < 16; i += 4) {
        vf low01 = _mm512_unpacklo_ps(rows[i], rows[i + 1]);
        vf high01 = _mm512_unpackhi_ps(rows[i], rows[i + 1]);
        vf low23 = _mm512_unpacklo_ps(rows[i + 2], rows[i + 3]);
        vf high23 = _mm512_unpackhi_ps(rows[i + 2], rows[i + 3]);
        quads[i] = _mm512_shuffle_ps(low01, low23, 0x44);
        quads[i + 1] = _mm512_shuffle_ps(low01, low23, 0xee);
        quads[i + 2] = _mm512_shuffle_ps(high01, high23, 0x44);
        quads[i + 3] = _mm512_shuffle_ps(high01, high23, 0xee);
    }
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++) { /* then the quarters themselves, as a 4x4 matrix */
        vf even01 = _mm512_shuffle_f32x4(quads[i], quads[i + 4], 0x88);
        vf odd01 = _mm512_shuffle_f32x4(quads[i], quads[i + 4], 0xdd);
        vf even23 = _mm512_shuffle_f32x4(quads[i + 8], quads[i + 12], 0x88);
        vf odd23 = _mm512_shuffle_f32x4(quads[i + 8], quads[i + 12], 0xdd);
        rows[i] = _mm512_shuffle_f32x4(even01, even23, 0x88);
        rows[i + 4] = _mm512_shuffle_f32x4(odd01, odd23, 0x88);
        rows[i + 8] = _mm512_shuffle_f32x4(even01, even23, 0xdd);
        rows[i + 12] = _mm512_shuffle_f32x4(odd01, odd23, 0xdd);
    }
}

static inline vf add_pairs(vf a, vf b) {
    return vf_add(_mm512_shuffle_ps(a, b, 0x88), _mm512_shuffle_ps(a, b, 0xdd));
}

static inline vf add_quarters(vf a, vf b) {
    return vf_add(_mm512_shuffle_f32x4(a, b, 0x88), _mm512_shuffle_f32x4(a, b, 0xdd));
}

static inline vf vf_lane_sums(const vf rows[VF_LANES]) {
    vf fours[4];
#pragma GCC unroll 4
    for (int i = 0; i < 16; i += 4)
        fours[i / 4] =
            add_pairs(add_pairs(rows[i], rows[i + 1]), add_pairs(rows[i + 2], rows[i + 3]));
    return add_quarters(add_quarters(fours[0], fours[1]), add_quarters(fours[2], fours[3]));
}

typedef __m256i vh;
static inline vh vh_load(const uint16_t *p) { return _mm256_loadu_si256((const vh *)p); }
static inline void vh_store(uint16_t *p, vh x) { _mm256_storeu_si256((vh *)p, x); }
static inline vf vf_from_float16(vh x) { return _mm512_cvtph_ps(x); }
static inline vh vf_to_float16(vf x) { return _mm512_cvtps_ph(x, 0); }

static inline vf vf_from_bfloat16(vh x) {
    return _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_cvtepu16_epi32(x), 16));
}

static inline vh vf_to_bfloat16(vf x) {
#ifdef __AVX512BF16__ /* it takes subnormals for zeros, as the products in bfloat16 do */
    return (vh)_mm512_cvtneps_pbh(x);
#else
    __m512i bits = _mm512_castps_si512(x);
    __m512i is_odd = _mm512_and_si512(_mm512_srli_epi32(bits, 16), _mm512_set1_epi32(1));
    bits = _mm512_add_epi32(bits, _mm512_add_epi32(is_odd, _mm512_set1_epi32(0x7fff)));
    bits =
        _mm512_mask_mov_epi32(bits, _mm512_cmp_ps_mask(x, x, _CMP_UNORD_Q), _mm512_set1_epi32(-1));
    return _mm512_cvtepi32_epi16(_mm512_srli_epi32(bits, 16));
#endif
}

static inline vf vf_load_bytes(const uint8_t *p) {
    return _mm512_castsi512_ps(_mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *)p)));
}

static inline void vf_store_bytes(uint8_t *p, vf x) {
    _mm_storeu_si128((__m128i *)p, _mm512_cvtepi32_epi8(_mm512_castps_si512(x)));
}

#ifdef __AVX512BW__ /* not under emulation */
#define X86_REGISTER "v"
#endif
#define X86_INTEGERS(name, a, b) \
    _mm512_castsi512_ps(_mm512_##name(_mm512_castps_si512(a), _mm512_castps_si512(b)))
#include "simd/x86_integers.h"

static inline void vf_stream(float *p, vf x) { _mm512_stream_ps(p, x); }
static inline void vh_stream(uint16_t *p, vh x) { _mm256_stream_si256((vh *)p, x); }
static inline void stream_fence(void) { _mm_sfence(); }

static inline vf vf_held(vf x) {
#ifdef __AVX512F__ /* not under emulation */
    __asm__("" : "+v"(x));
#endif
    return x;
}

static inline vf vf_before_loads(vf x) { return x; }

typedef __m512d vd;
enum { VD_LANES = 8 };
static inline vd vd_splat(double x) { return _mm512_set1_pd(x); }
static inline vd vd_load(const double *p) { return _mm512_loadu_pd(p); }
static inline void vd_store(double *p, vd x) { _mm512_storeu_pd(p, x); }
static inline vd vd_fma(vd a, vd b, vd c) { return _mm512_fmadd_pd(a, b, c); }
