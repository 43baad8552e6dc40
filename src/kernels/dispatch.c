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

/* The build defines a name for each of these that its compiler can make. */
static word_multiplier *extra_multiplier(isa_id isa, unsigned extra) {
#ifdef HAS_AVX_VNNI
    if (isa == ISA_AVX2 && extra == EXTRA_VNNI)
        return multiply_int16_avx_vnni;
#endif
#ifdef HAS_AVX512_VNNI
    if (isa == ISA_AVX512 && extra == EXTRA_VNNI)
        return multiply_int16_avx512_vnni;
#endif
#ifdef HAS_AVX512_BF16
    if (isa == ISA_AVX512 && extra == EXTRA_BFLOAT16)
        return multiply_bfloat16_avx512;
#endif
#ifdef HAS_AVX512_AMX
    if (isa == ISA_AVX512 && extra == EXTRA_AMX)
        return multiply_bfloat16_amx;
#endif
#ifdef HAS_NEON_BF16
    if (isa == ISA_NEON && extra == EXTRA_BFLOAT16)
        return multiply_bfloat16_neon;
#endif
    (void)isa, (void)extra;
    return NULL;
}

bool multiplies_with_amx(const orthic_context *context, word_kind kind) {
    return kind == WORDS_BFLOAT16 && extra_multiplier(context->isa, context->extras & EXTRA_AMX);
}

word_multiplier *word_multiplier_of(const orthic_context *context, word_kind kind) {
    if (multiplies_with_amx(context, kind))
        return extra_multiplier(context->isa, EXTRA_AMX);
    if (kind == WORDS_FLOAT32)
        return kernels_of(context)->multiply_floats;
    word_multiplier *extra = extra_multiplier(
        context->isa, context->extras & (kind == WORDS_INT16 ? EXTRA_VNNI : EXTRA_BFLOAT16));
    return extra || kind == WORDS_BFLOAT16 ? extra : kernels_of(context)->multiply_int16;
}
