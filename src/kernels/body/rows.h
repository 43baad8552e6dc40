/* The rows of a norm's matrices. */
#pragma once

#include "kernels/body/elements.h"

/* Whether rows consist of whole cache lines. A line that is streamed in part is slow. */
static inline bool can_stream(orthic_dtype dtype, strided_rows rows, int64_t width) {
    return ((uintptr_t)rows.data | (uintptr_t)((rows.stride | width) * dtype_bytes(dtype))) %
               CACHE_LINE ==
           0;
}

ALWAYS_INLINE char *row_at(orthic_dtype dtype, strided_rows rows, int64_t row) {
    return (char *)rows.data + row * rows.stride * dtype_bytes(dtype);
}
