#include "matmul/precision.h"

const char *precision_remark(const orthic_context *context, precision_kind precision) {
    if (is_float8(precision))
        return "emulated, since a CPU has no float8 arithmetic: it shows how the model would train";
    if (precision == PRECISION_BF16 && context->extras & EXTRA_AMX && multiplies_bf16(context))
        return "16-bit activations, and bfloat16 products with AMX, also in Newton-Schulz";
    if (precision == PRECISION_BF16)
        return multiplies_bf16(context)
                   ? "16-bit activations, and the processor's bfloat16 products"
                   : "16-bit activations; no time is gained, since this instruction set has no "
                     "bfloat16 products here";
    if (context->isa != ISA_AVX2 && context->isa != ISA_AVX512)
        return "nothing is gained: this instruction set multiplies 16-bit integers no faster than "
               "floats";
    return microkernel_of(context, FORMAT_INT16) != &kernels_of(context)->gemm->int16
               ? "integer products with VNNI"
               : "integer products without VNNI";
}
