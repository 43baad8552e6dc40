#include "simd/avx512.h"

#include "kernels/kernels.h"
#include "simd/derived.h"

#define TILE_VECTORS 4 /* as in avx512.c, which packs for it */
#include "kernels/body/word_tile.h"

static inline vf step(vf a, vf b, vf sums) {
#if defined(__AVX512VNNI__) && !defined(__clang__) /* GCC 12 spills the sums around the intrinsic \
                                                    */
    __asm__("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    return sums;
#else
    return _mm512_castsi512_ps(_mm512_dpwssd_epi32(_mm512_castps_si512(sums),
                                                   _mm512_castps_si512(a), _mm512_castps_si512(b)));
#endif
}

void multiply_int16_avx512_vnni(const word_product *product) {
    multiply_words(step, true, product);
}
