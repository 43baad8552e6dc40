/* The tile over packed pairs of 16-bit numbers. The file that includes it defines PAIR_FORMAT, and
 * what steps.h needs. */
#pragma once

#include "kernels/gemm/pack.h"
#include "kernels/gemm/steps.h"

ALWAYS_INLINE void sum_tile(const float *a, const float *b, int64_t steps,
                            vf sums[TILE_ROWS][TILE_VECTORS], int rows, int vectors) {
    EACH_SUM (i, j)
        sums[i][j] = vf_zero();
    add_steps(a, b, steps, sums, rows, vectors);
    if (PAIR_FORMAT == FORMAT_INT16) {
        EACH_SUM (i, j)
            sums[i][j] = vf_from_int32(sums[i][j]);
    }
}

#include "kernels/gemm/packed_tile.h"
