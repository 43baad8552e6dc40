/* Between the 16-bit dtypes and float32. */
#pragma once

#include "kernels/body/elements.h"

ALWAYS_INLINE void convert_as(orthic_dtype to_dtype, void *to, orthic_dtype from_dtype,
                              const void *from, int64_t count) {
    int64_t i = 0;
    for (; i + VF_LANES <= count; i += VF_LANES)
        vf_store_as(to_dtype, to, i, vf_load_as(from_dtype, from, i, VF_LANES), VF_LANES, false);
    if (i < count)
        vf_store_as(to_dtype, to, i, vf_load_as(from_dtype, from, i, count - i), count - i, false);
}

static void from_half(orthic_dtype dtype, const void *from, float *to, int64_t count) {
    if (dtype == ORTHIC_BFLOAT16)
        convert_as(ORTHIC_FLOAT32, to, ORTHIC_BFLOAT16, from, count);
    else
        convert_as(ORTHIC_FLOAT32, to, ORTHIC_FLOAT16, from, count);
}

static void to_half(orthic_dtype dtype, const float *from, void *to, int64_t count) {
    if (dtype == ORTHIC_BFLOAT16)
        convert_as(ORTHIC_BFLOAT16, to, ORTHIC_FLOAT32, from, count);
    else
        convert_as(ORTHIC_FLOAT16, to, ORTHIC_FLOAT32, from, count);
}

static void from_bf16_rows(const void *from, int64_t stride, int64_t rows, int64_t cols,
                           float *to) {
    enum { ROWS_AHEAD = 8 }; /* they lie too far apart for the processor to foresee */
    for (int64_t i = 0; i < rows; i++) {
        for (int64_t at = 0; i + ROWS_AHEAD < rows && at < cols; at += CACHE_LINE / 2)
            __builtin_prefetch((const uint16_t *)from + (i + ROWS_AHEAD) * stride + at);
        convert_as(ORTHIC_FLOAT32, to + i * cols, ORTHIC_BFLOAT16,
                   (const uint16_t *)from + i * stride, cols);
    }
}
