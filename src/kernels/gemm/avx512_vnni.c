#include "simd/avx512.h"

#include "kernels/microkernel.h"
#include "simd/derived.h"

#define TILE_VECTORS 4
#define PAIR_FORMAT FORMAT_INT16

static inline vf accumulate_step(vf a, vf b, vf sums) {
#if defined(__AVX512VNNI__) && !defined(__clang__) /* GCC spills the sums around the intrinsic */
    __asm__("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    return sums;
#else
    return _mm512_castsi512_ps(_mm512_dpwssd_epi32(_mm512_castps_si512(sums),
                                                   _mm512_castps_si512(a), _mm512_castps_si512(b)));
#endif
}

#include "kernels/gemm/pair_tile.h"

const microkernel int16_avx512_vnni = {PAIR_PACKING, PACKED_TILE};
