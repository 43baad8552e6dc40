/* e4m3 (the variant without infinities) and e5m2, in terms of float32's bits. */
#pragma once

#include "orthic/base.h"

typedef struct {
    float largest, least_normal;
    uint32_t shift;    /* how many more mantissa bits float32 has */
    uint32_t rebias;   /* the difference of the exponents' biases, in float32's exponent field */
    uint32_t infinity; /* the code for an infinity */
} float8_format;

static inline float8_format float8_format_of(orthic_dtype dtype) {
    return dtype == ORTHIC_FLOAT8_E4M3 ? (float8_format){.largest = 448,
                                                         .least_normal = 0x1p-6f,
                                                         .shift = 20,
                                                         .rebias = (127 - 7) << 23,
                                                         .infinity = 0x7f}
                                       : (float8_format){.largest = 57344,
                                                         .least_normal = 0x1p-14f,
                                                         .shift = 21,
                                                         .rebias = (127 - 15) << 23,
                                                         .infinity = 0x7c};
}
