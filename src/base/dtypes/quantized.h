/* Weights in 8 or 4 bits. A group is a float16 scale, and then the codes of QUANTIZED_GROUP
 * consecutive elements. A code stands for the scale times itself, less half of its range. With 4
 * bits, the low halves of the bytes hold the first half of the group. */
#pragma once

#include <stdint.h>

enum { QUANTIZED_GROUP = 32 };

static inline int64_t quantized_group_bytes(int bits) {
    return (int64_t)sizeof(uint16_t) + QUANTIZED_GROUP * bits / 8;
}

/* The group that holds that element. */
static inline void *quantized_group_at(const void *groups, int bits, int64_t element) {
    return (char *)groups + element / QUANTIZED_GROUP * quantized_group_bytes(bits);
}
