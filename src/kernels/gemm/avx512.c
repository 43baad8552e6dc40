#include "simd/avx512.h"

/* A 6x64 tile: 24 sums for 10 loads a step, and few enough rows to read A in place. */
#define TILE_VECTORS 4
#define KC_TRANSPOSED 256
#define ADDS_APART
#define INT8_KERNEL int8_avx512
#define GEMM_TABLE gemm_avx512
#include "kernels/gemm/table.h"
