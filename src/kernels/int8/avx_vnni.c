#include "simd/avx2.h"

#include "kernels/microkernel.h"
#include "simd/derived.h"

#define TILE_VECTORS 2
#define B_OFFSET 128

static inline vf accumulate_step(vf a, vf b, vf sums) {
#if defined(__AVXVNNI__) && !defined(__clang__) /* GCC spills the sums around the intrinsic */
    __asm__("%{vex%} vpdpbusd %1, %2, %0" : "+x"(sums) : "x"(a), "x"(b));
    return sums;
#else
    return _mm256_castsi256_ps(_mm256_dpbusd_avx_epi32(
        _mm256_castps_si256(sums), _mm256_castps_si256(b), _mm256_castps_si256(a)));
#endif
}

#include "kernels/int8/long_sums.h"

const microkernel int8_avx_vnni = {BYTE_PACKING, PACKED_TILE, .pack_b = pack_b_bytes,
                                   .instructions = "AVX-VNNI", .speedup = 4};
