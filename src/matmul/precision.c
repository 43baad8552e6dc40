#include "matmul/precision.h"

#include <stdio.h>

/* Without VNNI, packing a narrower head takes longer than int16 saves, at any length. */
enum { LEAST_HEAD_WITHOUT_VNNI = 128 };

operand_format attention_format(const orthic_context *context, precision_kind precision,
                                int64_t head_size) {
    const operand_format format = sixteen_bit_format(context, head_size);
    const bool repays = context->extras & EXTRA_VNNI || format != FORMAT_INT16 ||
                        head_size >= LEAST_HEAD_WITHOUT_VNNI;
    return may_use_int8(precision) && repays && head_size <= microkernel_of(context, format)->kc
               ? format
               : FORMAT_FLOAT32;
}

const char *format_name(operand_format format) {
    return format == FORMAT_BF16    ? "bfloat16"
           : format == FORMAT_INT16 ? "int16"
           : format == FORMAT_INT8  ? "int8"
                                    : "float32";
}

static const char *remark_without_int8(const orthic_context *context, precision_kind precision) {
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

remark_text precision_remark(const orthic_context *context, precision_kind precision) {
    const microkernel *int8 = microkernel_of(context, FORMAT_INT8);
    remark_text remark;
    if (!may_use_int8(precision))
        snprintf(remark.text, sizeof remark.text, "%s", remark_without_int8(context, precision));
    else if (int8->speedup <= 1)
        snprintf(remark.text, sizeof remark.text,
                 "%s, since this instruction set has no products of bytes",
                 precision == PRECISION_AUTO ? "float32" : "slower than float32");
    else if (precision == PRECISION_INT8)
        snprintf(remark.text, sizeof remark.text, "16-bit activations, and 8-bit products with %s",
                 int8->instructions);
    else
        snprintf(remark.text, sizeof remark.text,
                 "int8 for all but small products; Newton-Schulz and wide heads of attention in %s",
                 format_name(sixteen_bit_format(context, LEAST_16_BIT_SIDE)));
    return remark;
}
