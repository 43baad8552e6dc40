/* The inner loop over packed operands. A lane of `a` holds a step of one row, and a lane of `b` one
 * of a column. The file that includes this defines
 *   vf accumulate_step(vf a, vf b, vf sums)
 * which adds each lane's products to its sum. Where that takes two instructions, it defines
 * ADDS_APART instead, with multiply_step(a, b) and add_to_sums(sums, products). */
#pragma once

#include "kernels/gemm/epilogue.h"

/* Compilers spill an unrolled loop, except around x86's single instructions for pairs. */
#if defined(__AVX2__) && defined(PAIR_FORMAT) && !defined(ADDS_APART)
#define UNROLL_STEPS _Pragma("GCC unroll 2")
#else
#define UNROLL_STEPS _Pragma("GCC unroll 1")
#endif

/* A short tile waits for memory, so it fetches B this many bytes ahead, across its panels. */
enum { STREAMED_AHEAD = 2048 };

#ifdef ADDS_APART
/* Two multiplications and then two additions keep the ports busier than alternating them does. */
ALWAYS_INLINE void add_row_products(vf a, const vf *b, vf *sums, int vectors) {
    UNROLL
    for (int j = 0; j < TILE_VECTORS; j += 2) {
        if (j + 1 < vectors) {
            const vf first = multiply_step(a, b[j]), second = multiply_step(a, b[j + 1]);
            sums[j] = add_to_sums(sums[j], first);
            sums[j + 1] = add_to_sums(sums[j + 1], second);
        } else if (j < vectors) {
            sums[j] = add_to_sums(sums[j], multiply_step(a, b[j]));
        }
    }
}
#else
ALWAYS_INLINE void add_row_products(vf a, const vf *b, vf *sums, int vectors) {
    EACH_VECTOR (j)
        sums[j] = vf_before_loads(accumulate_step(a, b[j], sums[j]));
}
#endif

ALWAYS_INLINE void add_steps(const float *a, const float *b, int64_t steps,
                             vf sums[TILE_ROWS][TILE_VECTORS], int rows, int vectors) {
    UNROLL_STEPS
    for (const float *end = a + steps; a < end; a++, b += TILE_COLS) {
        vf b_row[TILE_VECTORS];
        EACH_VECTOR (j)
            if (rows < TILE_ROWS && j * VF_LANES % LINE_FLOATS == 0)
                prefetch_past(b + j * VF_LANES, STREAMED_AHEAD);
        EACH_VECTOR (j)
            b_row[j] = vf_load(b + j * VF_LANES);
        EACH_ROW (i)
            add_row_products(vf_splat(a[(int64_t)i * PACKED_A_STRIDE]), b_row, sums[i], vectors);
    }
}
