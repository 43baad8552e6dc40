#include "simd/scalar.h"

/* A 6x2 tile: 12 sums, which fit the 16 registers of any processor. */
#define TILE_VECTORS 2
#define KC_TRANSPOSED 256
#define GEMM_TABLE gemm_scalar
#include "kernels/gemm/table.h"
