#include "simd/avx2.h"

#include "kernels/microkernel.h"
#include "simd/derived.h"

#define TILE_VECTORS 2
#define PAIR_FORMAT FORMAT_INT16

static inline vf accumulate_step(vf a, vf b, vf sums) {
#if defined(__AVXVNNI__) && !defined(__clang__) /* GCC spills the sums around the intrinsic */
    __asm__("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums) : "x"(a), "x"(b));
    return sums;
#else
    return _mm256_castsi256_ps(_mm256_dpwssd_avx_epi32(
        _mm256_castps_si256(sums), _mm256_castps_si256(a), _mm256_castps_si256(b)));
#endif
}

#include "kernels/gemm/pair_tile.h"

const microkernel int16_avx_vnni = {PAIR_PACKING, PACKED_TILE};
