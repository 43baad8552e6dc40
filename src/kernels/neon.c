#include "simd/neon.h"

/* A 6x16 tile: 24 sums, 4 vectors of B and broadcasts of A in 32 registers. */
#define TILE_VECTORS 4
#define DEPTH_PACKED 192
#define KERNEL_TABLE kernels_neon
#include "kernels/body/table.h"
