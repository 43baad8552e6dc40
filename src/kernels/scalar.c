#include "simd/scalar.h"

/* A 6x2 tile: 12 sums, which fit the 16 registers of any processor. */
#define TILE_VECTORS 2
#define DEPTH_PACKED 256
#define KERNEL_TABLE kernels_scalar
#include "kernels/body/table.h"
