/* The 16-bit formats, converted one value at a time with integer arithmetic. */
#pragma once

#include <stdint.h>
#include <string.h>

static inline uint32_t float_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float bits_float(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* value / 2^shift, to nearest with ties to even. */
static inline uint32_t shift_rounding(uint32_t value, uint32_t shift) {
    return (value + (1u << (shift - 1)) - 1 + (value >> shift & 1)) >> shift;
}

static inline float bfloat16_to_float(uint16_t half) { return bits_float((uint32_t)half << 16); }

static inline uint16_t float_to_bfloat16(float value) {
    uint32_t bits = float_bits(value);
    return (uint16_t)((bits & 0x7fffffff) > 0x7f800000 ? bits >> 16 | 0x40
                                                       : shift_rounding(bits, 16));
}

enum { FLOAT16_REBIAS = (127 - 15) << 23 };

static inline float float16_to_float(uint16_t half) {
    uint32_t sign = (uint32_t)(half & 0x8000) << 16, magnitude = half & 0x7fff;
    uint32_t normal = (magnitude << 13) + (magnitude >= 0x7c00 ? 2 : 1) * (uint32_t)FLOAT16_REBIAS;
    uint32_t subnormal = float_bits((float)(int32_t)magnitude * 0x1p-24f);
    return bits_float(sign | (magnitude < 0x400 ? subnormal : normal));
}

static inline uint16_t float_to_float16(float value) {
    uint32_t bits = float_bits(value), magnitude = bits & 0x7fffffff;
    /* Next to 0.5, floats lie 2^-24 apart, as float16's subnormals do. */
    uint32_t subnormal = float_bits(bits_float(magnitude) + 0.5f) - float_bits(0.5f);
    uint32_t half = magnitude > 0x7f800000    ? 0x7e00
                    : magnitude >= 0x47800000 ? 0x7c00
                    : magnitude < 0x38800000  ? subnormal
                                              : shift_rounding(magnitude - FLOAT16_REBIAS, 13);
    return (uint16_t)((bits >> 16 & 0x8000) | half);
}
