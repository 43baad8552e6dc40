#include "simd/avx512.h"

/* A 6x64 tile: 24 sums for 10 loads a step, and few enough rows to read A in place. */
#define TILE_VECTORS 4
#define DEPTH_PACKED 192
#define KERNEL_TABLE kernels_avx512
#include "kernels/body/table.h"
