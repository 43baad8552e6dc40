/* Two rows at a time share their weights and their loop. A row without a second one is both. */
#pragma once

#include "kernels/body/rows.h"
#include "kernels/body/vector.h"

enum { PAIR_STEP = 2 * VF_LANES }; /* the columns of one iteration of such a loop */

ALWAYS_INLINE void point_at_pair(orthic_dtype dtype, strided_rows rows, int64_t first,
                                 bool has_second, char *pair[2]) {
    pair[0] = row_at(dtype, rows, first);
    pair[1] = has_second ? pair[0] + rows.stride * dtype_bytes(dtype) : pair[0];
}

ALWAYS_INLINE void splat_pair(const float *values, bool has_second, vf pair[2]) {
    pair[0] = vf_splat(values[0]), pair[1] = vf_splat(values[has_second]);
}

/* The step at column i, in the rows that lie `ahead` elements further on. */
ALWAYS_INLINE void prefetch_pair(orthic_dtype dtype, char *const pair[2], int64_t i,
                                 int64_t ahead) {
    const int64_t bytes = dtype_bytes(dtype);
    for (int64_t line = 0; line < PAIR_STEP * bytes; line += CACHE_LINE) {
        prefetch_past(pair[0] + i * bytes, ahead * bytes + line);
        prefetch_past(pair[1] + i * bytes, ahead * bytes + line);
    }
}

ALWAYS_INLINE void store_pair(orthic_dtype dtype, char *const pair[2], int64_t i,
                              const vf values[2], int64_t left, bool streams) {
    vf_store_as(dtype, pair[0], i, values[0], left, streams);
    vf_store_as(dtype, pair[1], i, values[1], left, streams);
}
