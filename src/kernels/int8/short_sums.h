/* The int8 tile for x86 without VNNI. vpmaddubsw leaves sums of two products in 16 bits. Widening
 * each would halve the rate, so a whole rotation is added up in 16 bits first. The packing makes
 * sure that nothing saturates, and that the final sums fit; those on the way may wrap around. */
#pragma once

#define LARGEST_BYTE 90 /* two products of 2 * 90 and 90 fit 16 bits */
#define B_OFFSET LARGEST_BYTE
#define SUMS_IN_16_BITS true
#define ADDS_APART

static inline vf multiply_step(vf a, vf b) { return vf_multiply_bytes(b, a); }
static inline vf add_to_sums(vf sums, vf products) { return vf_add_int16(sums, products); }

#include "kernels/gemm/steps.h"
#include "kernels/int8/quantize.h"

ALWAYS_INLINE void sum_tile(const float *a, const float *b, int64_t steps,
                            vf sums[TILE_ROWS][TILE_VECTORS], int rows, int vectors) {
    /* The short sums take the registers. */
    volatile vf totals[TILE_ROWS][TILE_VECTORS];
    EACH_SUM (i, j)
        totals[i][j] = vf_zero();
    const float *starts = a + MAX_A_STEPS;
    for (const float *end = a + steps; a < end;
         a += ROTATION_STEPS, b += (int64_t)ROTATION_STEPS * TILE_COLS, starts++) {
        EACH_SUM (i, j)
            sums[i][j] = vf_splat(starts[(int64_t)i * PACKED_A_STRIDE]);
        add_steps(a, b, ROTATION_STEPS, sums, rows, vectors);
        EACH_ROW (i) {
            const vf multipliers =
                vf_splat(starts[(int64_t)i * PACKED_A_STRIDE + FIRST_MULTIPLIER - MAX_A_STEPS]);
            EACH_VECTOR (j)
                totals[i][j] = vf_of_bits(vf_bits(vf_multiply_int16(sums[i][j], multipliers)) +
                                          vf_bits(totals[i][j]));
        }
    }
    EACH_SUM (i, j)
        sums[i][j] = vf_mul(vf_from_int32(totals[i][j]), vf_splat(1.0f / MULTIPLIER_ONE));
}

#include "kernels/gemm/packed_tile.h"
