/* e4m3 (the variant without infinities) and e5m2, in terms of float32's bits. */
#pragma once

#include "orthic/base.h"

typedef struct {
    float largest, least_normal;
    uint32_t shift;    /* the mantissa bits that float32 has more */
    uint32_t rebias;   /* the difference of the exponents' biases, in float32's exponent field */
    uint32_t infinity; /* the code that one becomes */
} float8_format;

static inline float8_format float8_format_of(orthic_dtype dtype) {
    return dtype == ORTHIC_FLOAT8_E4M3
               ? (float8_format){448, 0x1p-6f, 20, (127 - 7) << 23, 0x7f}
               : (float8_format){57344, 0x1p-14f, 21, (127 - 15) << 23, 0x7c};
}
