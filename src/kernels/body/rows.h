/* The rows of a norm's matrices. */
#pragma once

#include "kernels/body/elements.h"

/* Whether rows consist of whole cache lines. A line that is streamed in part is slow. */
static inline bool can_stream(orthic_dtype dtype, strided_rows rows, int64_t width) {
    return ((uintptr_t)rows.data | (uintptr_t)((rows.stride | width) * dtype_bytes(dtype))) %
               CACHE_LINE ==
           0;
}

/* 4K aliasing: a load waits for a recent store whose address has the same low 12 bits. A loop from
 * `in` to `out` meets that on its way up if the result is above 0, and on its way down if it is
 * below; the more so, the further it is from 0. */
static inline int aliasing_of(const void *in, const void *out) {
    enum { PAGE = 4096, REACH = 512 };
    const int ahead = (int)(((uintptr_t)out - (uintptr_t)in) % PAGE);
    return ahead == 0 ? 0 : REACH / ahead - REACH / (PAGE - ahead);
}

ALWAYS_INLINE char *row_at(orthic_dtype dtype, strided_rows rows, int64_t row) {
    return (char *)rows.data + row * rows.stride * dtype_bytes(dtype);
}
