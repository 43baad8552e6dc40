/* Arrays of any dtype, read and written as vectors of floats. The dtype is
 * meant to be a constant at each call. */
#pragma once

#include <string.h>

#include "base/dtypes/elements.h"
#include "base/tensor.h"

/* Not inlined: they are rare, and each copy would be long. */
static __attribute__((noinline, unused)) vh vh_load_part(const uint16_t *from, int64_t count) {
    uint16_t padded[VF_LANES] = {0};
    memcpy(padded, from, (size_t)count * sizeof *from);
    return vh_load(padded);
}

static __attribute__((noinline, unused)) void vh_store_part(uint16_t *to, vh x, int64_t count) {
    uint16_t padded[VF_LANES];
    vh_store(padded, x);
    memcpy(to, padded, (size_t)count * sizeof *to);
}

/* Elements i .. of an array that has `left` > 0 of them from there on. Not for float64. */
ALWAYS_INLINE vf vf_load_as(orthic_dtype dtype, const void *array, int64_t i, int64_t left) {
    if (dtype == ORTHIC_FLOAT32)
        return vf_load_upto((const float *)array + i, left);
    const uint16_t *from = (const uint16_t *)array + i;
    const vh halves =
        __builtin_expect(left < VF_LANES, 0) ? vh_load_part(from, left) : vh_load(from);
    return dtype == ORTHIC_BFLOAT16 ? vf_from_bfloat16(halves) : vf_from_float16(halves);
}

/* `streams` needs a whole vector, and an array that can_stream. */
ALWAYS_INLINE void vf_store_as(orthic_dtype dtype, void *array, int64_t i, vf x, int64_t left,
                               bool streams) {
    if (dtype == ORTHIC_FLOAT32) {
        if (streams)
            vf_stream((float *)array + i, x);
        else
            vf_store_upto((float *)array + i, x, left);
        return;
    }
    const vh halves = dtype == ORTHIC_BFLOAT16 ? vf_to_bfloat16(x) : vf_to_float16(x);
    if (streams)
        vh_stream((uint16_t *)array + i, halves);
    else if (__builtin_expect(left < VF_LANES, 0))
        vh_store_part((uint16_t *)array + i, halves, left);
    else
        vh_store((uint16_t *)array + i, halves);
}
