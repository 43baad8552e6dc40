#include "simd/avx512.h"

#include "kernels/kernels.h"
#include "simd/derived.h"

#define TILE_VECTORS 4 /* as in avx512.c, which packs for it */
#include "kernels/body/word_tile.h"

static inline vf step(vf a, vf b, vf sums) {
    return _mm512_dpbf16_ps(sums, (__m512bh)a, (__m512bh)b);
}

void multiply_bfloat16_avx512(const word_product *product) { multiply_words(step, false, product); }
