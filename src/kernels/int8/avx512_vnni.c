#include "simd/avx512.h"

#include "kernels/microkernel.h"
#include "simd/derived.h"

#define TILE_VECTORS 4
#define B_OFFSET 128

static inline vf accumulate_step(vf a, vf b, vf sums) {
#if defined(__AVX512VNNI__) && !defined(__clang__) /* GCC spills the sums around the intrinsic */
    __asm__("vpdpbusd %1, %2, %0" : "+v"(sums) : "v"(a), "v"(b));
    return sums;
#else
    return _mm512_castsi512_ps(_mm512_dpbusd_epi32(_mm512_castps_si512(sums),
                                                   _mm512_castps_si512(b), _mm512_castps_si512(a)));
#endif
}

#include "kernels/int8/long_sums.h"

const microkernel int8_avx512_vnni = {BYTE_PACKING, PACKED_TILE, .pack_b = pack_b_bytes,
                                      .instructions = "AVX-512 VNNI", .speedup = 4};
