#include "simd/avx512.h"

#include "kernels/microkernel.h"
#include "simd/derived.h"

#define TILE_VECTORS 4 /* a panel of B is two squares wide */
#define TILE_PRODUCT _tile_dpbssd
#define SUMS_ARE_INTEGERS true
#include "kernels/gemm/amx_tile.h"
#include "kernels/int8/quantize.h"

const microkernel int8_amx = {BYTE_PACKING, AMX_TILE, .pack_b = pack_b_bytes, .instructions = "AMX",
                              .speedup = 32};
