#include "simd/avx512.h"

#include "kernels/microkernel.h"
#include "simd/derived.h"

#define TILE_VECTORS 4
#include "kernels/int8/short_sums.h"

const microkernel int8_avx512 = {BYTE_PACKING, PACKED_TILE, .pack_b = pack_b_bytes,
                                 .instructions = "AVX-512", .speedup = 2};
