#include "simd/avx2.h"

/* A 6x16 tile: 12 sums, 2 vectors of B and a broadcast of A in 16 registers. */
#define TILE_VECTORS 2
#define KC_TRANSPOSED 256
#define ADDS_APART
#define INT8_KERNEL int8_avx2
#define GEMM_TABLE gemm_avx2
#include "kernels/gemm/table.h"
