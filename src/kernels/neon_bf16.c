#include "simd/neon.h"

#include "kernels/kernels.h"
#include "simd/derived.h"

#define TILE_VECTORS 4 /* as in neon.c, which packs for it */
#include "kernels/body/word_tile.h"

static inline vf step(vf a, vf b, vf sums) {
    return vbfdotq_f32(sums, vreinterpretq_bf16_f32(a), vreinterpretq_bf16_f32(b));
}

void multiply_bfloat16_neon(const word_product *product) { multiply_words(step, false, product); }
