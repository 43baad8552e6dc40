#include "simd/avx2.h"

#include "kernels/microkernel.h"
#include "simd/derived.h"

#define TILE_VECTORS 2
#include "kernels/int8/short_sums.h"

const microkernel int8_avx2 = {BYTE_PACKING, PACKED_TILE, .pack_b = pack_b_bytes,
                               .instructions = "AVX2", .speedup = 2.5};
