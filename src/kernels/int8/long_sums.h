/* The int8 tile for instructions that sum in 32 bits. The file that includes it defines what
 * steps.h needs. */
#pragma once

#include "kernels/gemm/steps.h"
#include "kernels/int8/quantize.h"

ALWAYS_INLINE void sum_tile(const float *a, const float *b, int64_t steps,
                            vf sums[TILE_ROWS][TILE_VECTORS], int rows, int vectors) {
    EACH_SUM (i, j)
        sums[i][j] = B_OFFSET ? vf_splat(a[(int64_t)i * PACKED_A_STRIDE + MAX_A_STEPS]) : vf_zero();
    add_steps(a, b, steps, sums, rows, vectors);
    EACH_SUM (i, j)
        sums[i][j] = vf_from_int32(sums[i][j]);
}

#include "kernels/gemm/packed_tile.h"
