/* Stands in for the compiler's header: SIMDe, plus the intrinsics that Debian's SIMDe lacks. */
#ifdef INSIDE_SIMDE
#include_next <immintrin.h>
#elif !defined(EMULATED_IMMINTRIN_H)
#define EMULATED_IMMINTRIN_H

#define INSIDE_SIMDE
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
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
