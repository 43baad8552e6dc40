#include "simd/avx2.h"

#include "kernels/kernels.h"
#include "simd/derived.h"

#define TILE_VECTORS 2 /* as in avx2.c, which packs for it */
#include "kernels/body/word_tile.h"

static inline vf step(vf a, vf b, vf sums) {
#if defined(__AVXVNNI__) && !defined(__clang__) /* GCC 12 spills the sums around the intrinsic */
    __asm__("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums) : "x"(a), "x"(b));
    return sums;
#else
    return _mm256_castsi256_ps(_mm256_dpwssd_avx_epi32(
        _mm256_castps_si256(sums), _mm256_castps_si256(a), _mm256_castps_si256(b)));
#endif
}

void multiply_int16_avx_vnni(const word_product *product) { multiply_words(step, true, product); }
