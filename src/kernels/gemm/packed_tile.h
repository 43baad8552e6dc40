/* The register tile over packed pairs of 16-bit numbers. It always computes TILE_ROWS rows and
 * whole vectors, and stores what lies in C. The file that includes it defines PAIR_FORMAT, and
 *   vf multiply_pairs(vf a, vf b, vf sums)
 * which adds the two products in each lane to its sum. */
#pragma once

#include "kernels/gemm/epilogue.h"

/* Compilers spill an unrolled loop, except around the assembly of x86's vectors. */
#ifdef __AVX2__
#define UNROLL_PAIRS _Pragma("GCC unroll 2")
#else
#define UNROLL_PAIRS _Pragma("GCC unroll 1")
#endif

static __attribute__((noinline)) void finish_edge(const block_product *p, const tile_place *at,
                                                  int64_t cols, const float *values) {
    cols = min_i64(cols, p->n - at->col);
    for (int64_t i = 0; i < min_i64(TILE_ROWS, p->m - at->row); i++)
        for (int64_t j = 0; j < cols; j += VF_LANES) {
            vf sums[TILE_ROWS][TILE_VECTORS];
            sums[0][0] = vf_load(values + i * TILE_COLS + j);
            finish_tile(p, &(tile_place){.row = at->row + i, .col = at->col + j}, sums, 1, 1,
                        (int)min_i64(VF_LANES, cols - j));
        }
}

ALWAYS_INLINE void packed_tile(const block_product *p, const tile_place *at, int vectors) {
    const int rows = TILE_ROWS;
    const float *a = at->a, *b = at->b;
    fetch_for_epilogue(p, at, rows, vectors, true);
    vf sums[TILE_ROWS][TILE_VECTORS];
    EACH_SUM (i, j)
        sums[i][j] = vf_zero();
    UNROLL_PAIRS
    for (const float *end = a + p->k; a < end; a++, b += TILE_COLS) {
        vf b_row[TILE_VECTORS];
        EACH_VECTOR (j)
            b_row[j] = vf_load(b + j * VF_LANES);
        EACH_ROW (i) {
            const vf pair = vf_splat(a[(int64_t)i * PACKED_A_STRIDE]);
            EACH_VECTOR (j)
                sums[i][j] = vf_before_loads(multiply_pairs(pair, b_row[j], sums[i][j]));
        }
    }
    if (PAIR_FORMAT == FORMAT_INT16) {
        EACH_SUM (i, j)
            sums[i][j] = vf_from_int32(sums[i][j]);
    }
    const int64_t cols = (int64_t)vectors * VF_LANES;
    if (at->row + TILE_ROWS <= p->m && at->col + cols <= p->n) {
        finish_tile(p, at, sums, rows, vectors, VF_LANES);
        return;
    }
    float values[TILE_ROWS * TILE_COLS];
    EACH_SUM (i, j)
        vf_store(values + (int64_t)i * TILE_COLS + j * VF_LANES, sums[i][j]);
    finish_edge(p, at, cols, values);
}

static __attribute__((noinline)) void microkernel_pairs(const block_product *p,
                                                        const tile_place *at) {
    packed_tile(p, at, TILE_VECTORS);
}

/* At the diagonal and the last columns. */
static __attribute__((noinline)) void microkernel_pairs_half(const block_product *p,
                                                             const tile_place *at) {
    packed_tile(p, at, (TILE_VECTORS + 1) / 2);
}

static void run_pairs(const block_product *p) {
    upcoming_fetch upcoming = upcoming_fetch_of(p, TILE_ROWS, TILE_COLS);
    for (int64_t row = 0; row < p->m; row += TILE_ROWS) {
        tile_place at = {.a = (const float *)p->a + row * PACKED_A_STRIDE, .b = p->b, .row = row};
        for (const int64_t cols = needed_cols(p, row, TILE_ROWS); at.col < cols;
             at.col += TILE_COLS, at.b += p->b_panel) {
            fetch_upcoming(&upcoming);
            (2 * (cols - at.col) > TILE_COLS ? microkernel_pairs : microkernel_pairs_half)(p, &at);
        }
    }
}
