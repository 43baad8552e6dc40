#include "simd/scalar.h"

#define KERNEL_TABLE kernels_scalar
#define GEMM_TABLE gemm_scalar
#include "kernels/body/table.h"
