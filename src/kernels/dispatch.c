#include "kernels/kernels.h"

/* The build defines ORTHIC_X86_KERNELS or ORTHIC_ARM_KERNELS for the tables that it compiles. */
const kernel_table *kernels_of(const orthic_context *context) {
    switch (context->isa) {
#ifdef ORTHIC_X86_KERNELS
    case ISA_AVX2: return &kernels_avx2;
    case ISA_AVX512: return &kernels_avx512;
#endif
#ifdef ORTHIC_ARM_KERNELS
    case ISA_NEON: return &kernels_neon;
#endif
    default: return &kernels_scalar;
    }
}
