#include "simd/neon.h"

#include "kernels/microkernel.h"
#include "simd/derived.h"

#define TILE_VECTORS 4

static inline vf accumulate_step(vf a, vf b, vf sums) {
    return vreinterpretq_f32_s32(
        vdotq_s32(vreinterpretq_s32_f32(sums), vreinterpretq_s8_f32(a), vreinterpretq_s8_f32(b)));
}

#include "kernels/int8/long_sums.h"

const microkernel int8_neon_dot = {BYTE_PACKING, PACKED_TILE, .pack_b = pack_b_bytes,
                                   .instructions = "Arm's dot products", .speedup = 4};
