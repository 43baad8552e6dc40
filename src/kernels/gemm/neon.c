#include "simd/neon.h"

/* A 6x16 tile: 24 sums, 4 vectors of B and broadcasts of A in 32 registers. */
#define TILE_VECTORS 4
#define KC_TRANSPOSED 192
#define INT8_KERNEL int8_scalar
#define GEMM_TABLE gemm_neon
#include "kernels/gemm/table.h"
