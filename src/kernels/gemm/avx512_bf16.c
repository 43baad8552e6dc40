#include "simd/avx512.h"

#include "kernels/microkernel.h"
#include "simd/derived.h"

#define TILE_VECTORS 4
#define PAIR_FORMAT FORMAT_BF16

static inline vf accumulate_step(vf a, vf b, vf sums) {
    return _mm512_dpbf16_ps(sums, (__m512bh)a, (__m512bh)b);
}

#include "kernels/gemm/pair_tile.h"

const microkernel bf16_avx512 = {PAIR_PACKING, PACKED_TILE};
