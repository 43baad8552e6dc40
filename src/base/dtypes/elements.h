/* Single elements of an array of any dtype but float8. */
#pragma once

#include "base/dtypes/half.h"
#include "orthic/base.h"

static inline __attribute__((always_inline)) double element_get(orthic_dtype dtype,
                                                                const void *array, int64_t i) {
    return dtype == ORTHIC_FLOAT64    ? ((const double *)array)[i]
           : dtype == ORTHIC_FLOAT32  ? ((const float *)array)[i]
           : dtype == ORTHIC_BFLOAT16 ? bfloat16_to_float(((const uint16_t *)array)[i])
                                      : float16_to_float(((const uint16_t *)array)[i]);
}

static inline __attribute__((always_inline)) void element_set(orthic_dtype dtype, void *array,
                                                              int64_t i, double value) {
    if (dtype == ORTHIC_FLOAT64)
        ((double *)array)[i] = value;
    else if (dtype == ORTHIC_FLOAT32)
        ((float *)array)[i] = (float)value;
    else
        ((uint16_t *)array)[i] = dtype == ORTHIC_BFLOAT16 ? float_to_bfloat16((float)value)
                                                          : float_to_float16((float)value);
}
