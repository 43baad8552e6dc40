/* AVX2 with FMA and F16C. scalar.h has the contract. */
#pragma once

#include <immintrin.h>
#include <stdint.h>

typedef __m256 vf;
enum { VF_LANES = 8, VF_REGISTERS = 16 };

static inline __m256i first_lanes(int count) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

static inline vf vf_splat(float x) { return _mm256_set1_ps(x); }
static inline vf vf_load(const float *p) { return _mm256_loadu_ps(p); }
static inline void vf_store(float *p, vf x) { _mm256_storeu_ps(p, x); }
static inline vf vf_load_part(const float *p, int count) {
    return _mm256_maskload_ps(p, first_lanes(count));
}
static inline void vf_store_part(float *p, vf x, int count) {
    _mm256_maskstore_ps(p, first_lanes(count), x);
}
static inline vf vf_add(vf a, vf b) { return _mm256_add_ps(a, b); }
static inline vf vf_sub(vf a, vf b) { return _mm256_sub_ps(a, b); }
static inline vf vf_mul(vf a, vf b) { return _mm256_mul_ps(a, b); }
static inline vf vf_div(vf a, vf b) { return _mm256_div_ps(a, b); }
static inline vf vf_sqrt(vf x) { return _mm256_sqrt_ps(x); }
static inline vf vf_min(vf a, vf b) { return _mm256_min_ps(a, b); }
static inline vf vf_max(vf a, vf b) { return _mm256_max_ps(a, b); }
static inline vf vf_fma(vf a, vf b, vf c) { return _mm256_fmadd_ps(a, b, c); }
static inline vf vf_fnma(vf a, vf b, vf c) { return _mm256_fnmadd_ps(a, b, c); }

static inline vf vf_if_less(vf a, vf b, vf yes, vf no) {
    return _mm256_blendv_ps(no, yes, _mm256_cmp_ps(a, b, _CMP_LT_OQ));
}

static inline vf vf_low_bits_as_exponent(vf x) {
    return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(x), 23));
}

static inline float vf_sum_lanes(vf x) {
    __m128 four = _mm_add_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
    __m128 two = _mm_add_ps(four, _mm_movehl_ps(four, four));
    return _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)));
}

static inline float vf_max_lanes(vf x) {
    __m128 four = _mm_max_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
    __m128 two = _mm_max_ps(four, _mm_movehl_ps(four, four));
    return _mm_cvtss_f32(_mm_max_ss(two, _mm_movehdup_ps(two)));
}

static inline __attribute__((always_inline)) void vf_transpose(vf rows[VF_LANES]) {
    vf quads[8]; /* 4x4 blocks transposed within each half */
#pragma GCC unroll 2
    for (int i = 0; i < 8; i += 4) {
        vf low01 = _mm256_unpacklo_ps(rows[i], rows[i + 1]);
        vf high01 = _mm256_unpackhi_ps(rows[i], rows[i + 1]);
        vf low23 = _mm256_unpacklo_ps(rows[i + 2], rows[i + 3]);
        vf high23 = _mm256_unpackhi_ps(rows[i + 2], rows[i + 3]);
        quads[i] = _mm256_shuffle_ps(low01, low23, 0x44);
        quads[i + 1] = _mm256_shuffle_ps(low01, low23, 0xee);
        quads[i + 2] = _mm256_shuffle_ps(high01, high23, 0x44);
        quads[i + 3] = _mm256_shuffle_ps(high01, high23, 0xee);
    }
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++) {
        rows[i] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x20);
        rows[i + 4] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x31);
    }
}

static inline vf add_pairs(vf a, vf b) {
    return vf_add(_mm256_shuffle_ps(a, b, 0x88), _mm256_shuffle_ps(a, b, 0xdd));
}

static inline vf vf_lane_sums(const vf rows[VF_LANES]) {
    vf low = add_pairs(add_pairs(rows[0], rows[1]), add_pairs(rows[2], rows[3]));
    vf high = add_pairs(add_pairs(rows[4], rows[5]), add_pairs(rows[6], rows[7]));
    return vf_add(_mm256_blend_ps(low, high, 0xf0), _mm256_permute2f128_ps(low, high, 0x21));
}

typedef __m128i vh;
static inline vh vh_load(const uint16_t *p) { return _mm_loadu_si128((const vh *)p); }
static inline void vh_store(uint16_t *p, vh x) { _mm_storeu_si128((vh *)p, x); }
static inline vf vf_from_float16(vh x) { return _mm256_cvtph_ps(x); }
static inline vh vf_to_float16(vf x) { return _mm256_cvtps_ph(x, 0); }

static inline vf vf_from_bfloat16(vh x) {
    return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(x), 16));
}

static inline vh vf_to_bfloat16(vf x) {
    __m256i bits = _mm256_castps_si256(x);
    __m256i is_odd = _mm256_and_si256(_mm256_srli_epi32(bits, 16), _mm256_set1_epi32(1));
    bits = _mm256_add_epi32(bits, _mm256_add_epi32(is_odd, _mm256_set1_epi32(0x7fff)));
    bits = _mm256_or_si256(bits, _mm256_castps_si256(_mm256_cmp_ps(x, x, _CMP_UNORD_Q)));
    bits = _mm256_srli_epi32(bits, 16);
    return _mm_packus_epi32(_mm256_castsi256_si128(bits), _mm256_extracti128_si256(bits, 1));
}

static inline vf vf_load_bytes(const uint8_t *p) {
    return _mm256_castsi256_ps(_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)p)));
}

static inline void vf_store_bytes(uint8_t *p, vf x) {
    const __m256i bits = _mm256_castps_si256(x);
    const vh halves =
        _mm_packus_epi32(_mm256_castsi256_si128(bits), _mm256_extracti128_si256(bits, 1));
    _mm_storel_epi64((__m128i *)p, _mm_packus_epi16(halves, halves));
}

#ifdef __AVX2__ /* not under emulation */
#define X86_REGISTER "x"
#endif
#define X86_INTEGERS(name, a, b) \
    _mm256_castsi256_ps(_mm256_##name(_mm256_castps_si256(a), _mm256_castps_si256(b)))
#include "simd/x86_integers.h"

static inline void vf_stream(float *p, vf x) { _mm256_stream_ps(p, x); }
static inline void vh_stream(uint16_t *p, vh x) { _mm_stream_si128((vh *)p, x); }
static inline void stream_fence(void) { _mm_sfence(); }

static inline vf vf_held(vf x) {
#ifdef __AVX2__ /* not under emulation */
    __asm__("" : "+x"(x));
#endif
    return x;
}

static inline vf vf_before_loads(vf x) { return x; }

typedef __m256d vd;
enum { VD_LANES = 4 };
static inline vd vd_splat(double x) { return _mm256_set1_pd(x); }
static inline vd vd_load(const double *p) { return _mm256_loadu_pd(p); }
static inline void vd_store(double *p, vd x) { _mm256_storeu_pd(p, x); }
static inline vd vd_fma(vd a, vd b, vd c) { return _mm256_fmadd_pd(a, b, c); }
