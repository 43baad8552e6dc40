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

/* The microkernels that need extra instructions, the fastest first. The build defines a HAS_ macro
 * for each that its compiler supports. */
static const struct {
    isa_id isa;
    unsigned extra;
    const microkernel *kernel;
} extra_kernels[] = {
#ifdef HAS_AVX512_AMX
    {ISA_AVX512, EXTRA_AMX, &bf16_amx},
    {ISA_AVX512, EXTRA_AMX, &int8_amx},
#endif
#ifdef HAS_AVX512_BF16
    {ISA_AVX512, EXTRA_BFLOAT16, &bf16_avx512},
#endif
#ifdef HAS_AVX512_VNNI
    {ISA_AVX512, EXTRA_VNNI, &int16_avx512_vnni},
    {ISA_AVX512, EXTRA_VNNI, &int8_avx512_vnni},
#endif
#ifdef HAS_AVX_VNNI
    {ISA_AVX2, EXTRA_VNNI, &int16_avx_vnni},
    {ISA_AVX2, EXTRA_VNNI, &int8_avx_vnni},
#endif
#ifdef HAS_NEON_BF16
    {ISA_NEON, EXTRA_BFLOAT16, &bf16_neon},
#endif
#ifdef HAS_NEON_I8MM
    {ISA_NEON, EXTRA_I8MM, &int8_neon_i8mm},
#endif
#ifdef HAS_NEON_DOT
    {ISA_NEON, EXTRA_DOT, &int8_neon_dot},
#endif
    {ISA_COUNT},
};

const microkernel *microkernel_of(const orthic_context *context, operand_format format) {
    for (int i = 0; format != FORMAT_FLOAT32 && extra_kernels[i].kernel; i++)
        if (extra_kernels[i].isa == context->isa && extra_kernels[i].extra & context->extras &&
            extra_kernels[i].kernel->format == format)
            return extra_kernels[i].kernel;
    const gemm_kernels *own = kernels_of(context)->gemm;
    return format == FORMAT_INT16     ? &own->int16
           : format == FORMAT_INT8    ? own->int8
           : format == FORMAT_FLOAT64 ? &own->float64
                                      : &own->float32;
}

bool multiplies_bf16(const orthic_context *context) {
    return microkernel_of(context, FORMAT_BF16)->format == FORMAT_BF16;
}

/* AVX-512 without VNNI has as few ports for integers as for floats, and gains nothing. */
operand_format sixteen_bit_format(const orthic_context *context, int64_t least_side) {
    if (least_side < LEAST_16_BIT_SIDE)
        return FORMAT_FLOAT32;
    if (context->extras & EXTRA_AMX && multiplies_bf16(context))
        return FORMAT_BF16;
    return context->extras & EXTRA_VNNI || context->isa == ISA_AVX2 ? FORMAT_INT16 : FORMAT_FLOAT32;
}
