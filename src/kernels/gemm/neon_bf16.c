#include "simd/neon.h"

#include "kernels/microkernel.h"
#include "simd/derived.h"

#define TILE_VECTORS 4
#define PAIR_FORMAT FORMAT_BF16

static inline vf accumulate_step(vf a, vf b, vf sums) {
    return vbfdotq_f32(sums, vreinterpretq_bf16_f32(a), vreinterpretq_bf16_f32(b));
}

#include "kernels/gemm/pair_tile.h"

const microkernel bf16_neon = {PAIR_PACKING, PACKED_TILE};
