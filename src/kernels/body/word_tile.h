/* The register tile over packed words. It always computes a whole tile, and stores what lies in C.
 */
#pragma once

#include "kernels/body/tile_finish.h"

/* sums + the products of the words of a and b. It is meant to be a constant at each call. */
typedef vf word_step(vf a, vf b, vf sums);

static __attribute__((noinline)) void finish_edge(const block_product *p, int64_t row, int64_t col,
                                                  const float *values) {
    for (int64_t i = 0; i < min_i64(TILE_ROWS, p->m - row); i++)
        for (int64_t j = 0; j < min_i64(TILE_COLS, p->n - col); j += VF_LANES) {
            vf sums[TILE_ROWS][TILE_VECTORS];
            sums[0][0] = vf_load(values + i * TILE_COLS + j);
            finish_tile(p, &(tile_place){.row = row + i, .col = col + j}, sums, 1, 1,
                        (int)min_i64(VF_LANES, p->n - col - j));
        }
}

ALWAYS_INLINE void word_tile(word_step *step, bool is_integer, const word_product *w, int64_t row,
                             int64_t col) {
    const block_product *p = &w->product;
    const int rows = TILE_ROWS, vectors = TILE_VECTORS;
    const float *a = p->a + row * LINE_WORDS, *b = p->b + col * p->k;
    vf sums[TILE_ROWS][TILE_VECTORS];
    const tile_place at = {.row = row, .col = col};
    EACH_SUM (i, j)
        sums[i][j] = vf_zero();
    fetch_tile(p->c, p->c_stride, &at, rows, vectors);
#pragma GCC unroll 1 /* unrolled, GCC spills the integer sums */
    for (const float *end = a + p->k; a < end; a++, b += TILE_COLS) {
        vf b_row[TILE_VECTORS];
        UNROLL
        for (int64_t j = 0; j < vectors; j++)
            b_row[j] = vf_load(b + j * VF_LANES);
        EACH_SUM (i, j)
            sums[i][j] = step(vf_splat(a[(int64_t)i * LINE_WORDS]), b_row[j], sums[i][j]);
    }
    if (is_integer) {
        EACH_SUM (i, j)
            sums[i][j] = vf_from_int32(sums[i][j]);
    }
    scale_tile(w, &at, sums, rows, vectors);
    if (row + TILE_ROWS <= p->m && col + TILE_COLS <= p->n) {
        finish_tile(p, &at, sums, rows, vectors, VF_LANES);
        return;
    }
    float values[TILE_ROWS * TILE_COLS];
    EACH_SUM (i, j)
        vf_store(values + (int64_t)i * TILE_COLS + j * VF_LANES, sums[i][j]);
    finish_edge(p, row, col, values);
}

ALWAYS_INLINE void multiply_words(word_step *step, bool is_integer, const word_product *w) {
    const block_product *p = &w->product;
    upcoming_block upcoming = p->upcoming;
    const int64_t rows_per_tile =
        ceil_div(upcoming.rows, ceil_div(p->m, TILE_ROWS) * ceil_div(p->n, TILE_COLS));
    for (int64_t row = 0; row < p->m; row += TILE_ROWS)
        for (int64_t col = 0; col < p->n; col += TILE_COLS) {
            fetch_rows(&upcoming, rows_per_tile);
            word_tile(step, is_integer, w, row, col);
        }
}
