/* How the products of linear layers are computed. */
#pragma once

#include "kernels/kernels.h"

/* In the order of the setting's choices. */
typedef enum {
    PRECISION_FP32,
    PRECISION_BF16,
    PRECISION_INT16,
    PRECISION_INT8,
    PRECISION_AUTO,
    PRECISION_FLOAT8_TENSORWISE,
    PRECISION_FLOAT8_ROWWISE,
    PRECISION_FLOAT8_ROWWISE_WITH_GW_HP,
    PRECISION_MXFP8,
    PRECISION_COUNT
} precision_kind;

static inline bool is_float8(precision_kind precision) {
    return precision >= PRECISION_FLOAT8_TENSORWISE;
}

static inline bool may_use_int8(precision_kind precision) {
    return precision == PRECISION_INT8 || precision == PRECISION_AUTO;
}

static inline operand_format arithmetic_of(precision_kind precision) {
    switch (precision) {
    case PRECISION_BF16: return FORMAT_BF16;
    case PRECISION_INT16: return FORMAT_INT16;
    case PRECISION_INT8: return FORMAT_INT8;
    case PRECISION_AUTO: return FORMAT_AUTO;
    default: return FORMAT_FLOAT32;
    }
}

/* The `arithmetic` of attention. */
operand_format attention_format(const orthic_context *context, precision_kind precision,
                                int64_t head_size);

const char *format_name(operand_format format);

/* A sentence for the user: what a precision other than float32 does on this processor. */
typedef struct {
    char text[320];
} remark_text;
remark_text precision_remark(const orthic_context *context, precision_kind precision);
