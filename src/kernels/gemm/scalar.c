#include "simd/portable.h"

/* A 6x4 tile. Twelve sums would not fit x86-64's registers beside their products. */
#define TILE_VECTORS 1
#define KC_TRANSPOSED 256
#define INT8_KERNEL int8_scalar
#define GEMM_TABLE gemm_scalar
#include "kernels/gemm/table.h"
