#include "simd/avx2.h"

#define KERNEL_TABLE kernels_avx2
#define GEMM_TABLE gemm_avx2
#include "kernels/body/table.h"
