/* Stands in for the compiler's header: SIMDe, plus the intrinsics that Debian's SIMDe lacks. */
#ifdef INSIDE_SIMDE
#include_next <immintrin.h>
#elif !defined(EMULATED_IMMINTRIN_H)
#define EMULATED_IMMINTRIN_H

#define INSIDE_SIMDE
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
#include <simde/x86/f16c.h>
#undef INSIDE_SIMDE

#include <string.h>

#define __mmask16 simde__mmask16

/* Like the instructions, these never touch the memory of a masked lane. */
static inline simde__m512 emulated_maskz_load(simde__mmask16 mask, const float *from) {
    float lanes[16] = {0};
    for (int i = 0; i < 16; i++)
        if (mask >> i & 1)
            lanes[i] = from[i];
    return simde_mm512_loadu_ps(lanes);
}

static inline void emulated_mask_store(float *to, simde__mmask16 mask, simde__m512 x) {
    float lanes[16];
    simde_mm512_storeu_ps(lanes, x);
    for (int i = 0; i < 16; i++)
        if (mask >> i & 1)
            to[i] = lanes[i];
}

static inline float emulated_reduce(simde__m512 x, int largest) {
    float lanes[16];
    simde_mm512_storeu_ps(lanes, x);
    for (int half = 8; half > 0; half /= 2)
        for (int i = 0; i < half; i++) {
            float a = lanes[i], b = lanes[i + half];
            lanes[i] = !largest ? a + b : a > b ? a : b;
        }
    return lanes[0];
}

static inline simde__m512 emulated_from_float16(simde__m256i x) {
    simde__m256 parts[2] = {simde_mm256_cvtph_ps(simde_mm256_castsi256_si128(x)),
                            simde_mm256_cvtph_ps(simde_mm256_extracti128_si256(x, 1))};
    return simde_mm512_loadu_ps(parts);
}

static inline simde__m256i emulated_to_float16(simde__m512 x) {
    float lanes[16];
    simde_mm512_storeu_ps(lanes, x);
    return simde_mm256_set_m128i(simde_mm256_cvtps_ph(simde_mm256_loadu_ps(lanes + 8), 0),
                                 simde_mm256_cvtps_ph(simde_mm256_loadu_ps(lanes), 0));
}

static inline simde__m512i emulated_widen(simde__m256i x) {
    simde__m256i parts[2] = {simde_mm256_cvtepu16_epi32(simde_mm256_castsi256_si128(x)),
                             simde_mm256_cvtepu16_epi32(simde_mm256_extracti128_si256(x, 1))};
    return simde_mm512_loadu_si512(parts);
}

static inline simde__m256i emulated_narrow(simde__m512i x) {
    uint32_t lanes[16];
    uint16_t halves[16];
    simde_mm512_storeu_si512(lanes, x);
    for (int i = 0; i < 16; i++)
        halves[i] = (uint16_t)lanes[i];
    return simde_mm256_loadu_si256(halves);
}

/* The instruction faults on an address that is not aligned. */
static inline void emulated_stream(float *to, simde__m512 x) {
    if ((uintptr_t)to % sizeof x)
        __builtin_trap();
    simde_mm512_storeu_ps(to, x);
}

static inline simde__m512i emulated_widen_bytes(simde__m128i x) {
    return emulated_widen(simde_mm256_cvtepu8_epi16(x));
}

static inline simde__m128i emulated_narrow_bytes(simde__m512i x) {
    const simde__m256i halves =
        emulated_narrow(simde_mm512_and_si512(x, simde_mm512_set1_epi32(255)));
    return simde_mm_packus_epi16(simde_mm256_castsi256_si128(halves),
                                 simde_mm256_extracti128_si256(halves, 1));
}

static inline simde__m512 emulated_dot_bfloat16(simde__m512 sums, simde__m512 a, simde__m512 b) {
    const simde__m512i x = simde_mm512_castps_si512(a), y = simde_mm512_castps_si512(b),
                       upper = simde_mm512_set1_epi32(-65536);
    sums = simde_mm512_fmadd_ps(simde_mm512_castsi512_ps(simde_mm512_and_si512(x, upper)),
                                simde_mm512_castsi512_ps(simde_mm512_and_si512(y, upper)), sums);
    return simde_mm512_fmadd_ps(simde_mm512_castsi512_ps(simde_mm512_slli_epi32(x, 16)),
                                simde_mm512_castsi512_ps(simde_mm512_slli_epi32(y, 16)), sums);
}

/* Adds the four products of bytes in each lane. Those of `a` are signed unless it says otherwise.
 */
static inline simde__m512i emulated_dot_bytes(simde__m512i sums, simde__m512i a, int is_a_unsigned,
                                              simde__m512i b) {
    typedef int16_t shorts __attribute__((vector_size(64)));
    typedef uint16_t unsigned_shorts __attribute__((vector_size(64)));
    for (int shift = 0; shift <= 8; shift += 8) {
        const unsigned_shorts x = (unsigned_shorts)a << shift, y = (unsigned_shorts)b << shift;
        const shorts wide = is_a_unsigned ? (shorts)(x >> 8) : (shorts)x >> 8;
        sums = simde_mm512_add_epi32(
            sums, simde_mm512_madd_epi16((simde__m512i)wide, (simde__m512i)((shorts)y >> 8)));
    }
    return sums;
}

#undef _mm512_dpbusd_epi32
#undef _mm256_dpbusd_avx_epi32
#define _mm512_dpbusd_epi32(sums, a, b) emulated_dot_bytes(sums, a, 1, b)
#define _mm256_dpbusd_avx_epi32(sums, a, b)                                           \
    simde_mm512_castsi512_si256(emulated_dot_bytes(simde_mm512_castsi256_si512(sums), \
                                                   simde_mm512_castsi256_si512(a), 1, \
                                                   simde_mm512_castsi256_si512(b)))
#undef _mm512_cvtepu8_epi32
#undef _mm512_cvtepi32_epi8
#undef _mm512_dpbf16_ps
#undef _mm512_madd_epi16
#undef _mm512_dpwssd_epi32
#undef _mm256_dpwssd_avx_epi32
#define __m512bh simde__m512
#define _mm512_cvtepu8_epi32 emulated_widen_bytes
#define _mm512_cvtepi32_epi8 emulated_narrow_bytes
#define _mm512_dpbf16_ps emulated_dot_bfloat16
#define _mm512_madd_epi16 simde_mm512_madd_epi16
#define _mm512_dpwssd_epi32(sums, a, b) simde_mm512_add_epi32(sums, simde_mm512_madd_epi16(a, b))
#define _mm256_dpwssd_avx_epi32(sums, a, b) \
    simde_mm256_add_epi32(sums, simde_mm256_madd_epi16(a, b))
#undef _mm512_cvtph_ps
#undef _mm512_cvtps_ph
#undef _mm512_cvtepu16_epi32
#undef _mm512_cvtepi32_epi16
#undef _mm512_stream_ps
#define _mm512_cvtph_ps emulated_from_float16
#define _mm512_cvtps_ph(x, rounding) emulated_to_float16(x)
#define _mm512_cvtepu16_epi32 emulated_widen
#define _mm512_cvtepi32_epi16 emulated_narrow
#define _mm512_stream_ps emulated_stream
#undef _mm512_maskz_loadu_ps
#undef _mm512_mask_storeu_ps
#undef _mm512_reduce_add_ps
#undef _mm512_reduce_max_ps
#undef _mm512_shuffle_f32x4
#define _mm512_maskz_loadu_ps emulated_maskz_load
#define _mm512_mask_storeu_ps emulated_mask_store
#define _mm512_reduce_add_ps(x) emulated_reduce(x, 0)
#define _mm512_reduce_max_ps(x) emulated_reduce(x, 1)
#define _mm512_shuffle_f32x4 simde_mm512_shuffle_f32x4

#include "amx.h"

#ifndef __x86_64__
/* SIMDe's own version reads the masked lanes. */
static inline simde__m256 emulated_maskload(const float *from, simde__m256i mask) {
    int32_t wanted[8];
    float lanes[8] = {0};
    memcpy(wanted, &mask, sizeof wanted);
    for (int i = 0; i < 8; i++)
        if (wanted[i] < 0)
            lanes[i] = from[i];
    return simde_mm256_loadu_ps(lanes);
}
#undef _mm256_maskload_ps
#define _mm256_maskload_ps emulated_maskload
#endif

#endif
