/* How the products of linear layers are computed. */
#pragma once

#include "kernels/kernels.h"

/* In the order of the setting's choices. */
typedef enum {
    PRECISION_FP32,
    PRECISION_BF16,
    PRECISION_INT16,
    PRECISION_FLOAT8_TENSORWISE,
    PRECISION_FLOAT8_ROWWISE,
    PRECISION_FLOAT8_ROWWISE_WITH_GW_HP,
    PRECISION_COUNT
} precision_kind;

static inline bool is_float8(precision_kind precision) {
    return precision >= PRECISION_FLOAT8_TENSORWISE;
}

static inline operand_format arithmetic_of(precision_kind precision) {
    return precision == PRECISION_BF16    ? FORMAT_BF16
           : precision == PRECISION_INT16 ? FORMAT_INT16
                                          : FORMAT_FLOAT32;
}

/* What any but float32 means on this processor, in a few words for people. */
const char *precision_remark(const orthic_context *context, precision_kind precision);
