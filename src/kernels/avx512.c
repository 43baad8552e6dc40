#include "simd/avx512.h"

#define KERNEL_TABLE kernels_avx512
#define GEMM_TABLE gemm_avx512
#include "kernels/body/table.h"
