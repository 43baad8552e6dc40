#include "simd/neon.h"

#define KERNEL_TABLE kernels_neon
#define GEMM_TABLE gemm_neon
#include "kernels/body/table.h"
