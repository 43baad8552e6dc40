#include "simd/avx512.h"

#include "kernels/microkernel.h"
#include "simd/derived.h"

#define TILE_VECTORS 4 /* a panel of B is two squares wide */
#define PAIR_FORMAT FORMAT_BF16
#define TILE_PRODUCT _tile_dpbf16ps
#define SUMS_ARE_INTEGERS false
#include "kernels/gemm/amx_tile.h"
#include "kernels/gemm/pack.h"

const microkernel bf16_amx = {PAIR_PACKING, AMX_TILE};
