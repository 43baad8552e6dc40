/* The register tile of float32, and the loops over it. A tile broadcasts A and loads vectors of B,
 * so A may have any strides and B needs contiguous rows. */
#pragma once

#include <string.h>

#include "kernels/gemm/epilogue.h"

/* What a tile does beside its multiply-adds, which hide the cost. */
typedef enum {
    NO_CHORE,
    PACKS,   /* copies its part of a transposed A to a_buffer */
    FETCHES, /* moves its stream on */
} tile_chore;

ALWAYS_INLINE void tile(const block_product *p, const tile_place *at, int rows, int vectors,
                        bool ragged, tile_chore chore) {
    const int lanes = ragged ? at->lanes : VF_LANES;
    const int64_t a_row = chore == PACKS ? 1 : at->a_row, a_depth = at->a_depth,
                  b_depth = p->b_depth;
    const float *a = at->a, *b = at->b;
    float *copy = p->a_buffer;
    fetch_for_epilogue(p, at, rows, vectors, chore != FETCHES);
    fetch_stream stream = chore == FETCHES ? *at->stream : (fetch_stream){0};
    vf sums[TILE_ROWS][TILE_VECTORS];
    EACH_SUM (i, j)
        sums[i][j] = vf_zero();
#pragma GCC unroll 4
    for (int64_t left = p->k; left > 0; left--, a += a_depth, b += b_depth) {
        vf b_row[TILE_VECTORS];
        UNROLL
        for (int64_t j = 0; j < vectors; j++)
            b_row[j] = ragged ? vf_load_part(b, lanes) : vf_load(b + j * VF_LANES);
        EACH_SUM (i, j)
            sums[i][j] = vf_fma(vf_splat(a[i * a_row]), b_row[j], sums[i][j]);

        if (chore == PACKS)
            copy = (float *)memcpy(copy, a, TILE_ROWS * sizeof(float)) + TILE_ROWS;
        if (chore == FETCHES)
            fetch_lines(&stream, (int64_t)vectors * VF_LANES);
    }
    if (chore == FETCHES)
        at->stream->done = stream.done;
    finish_tile(p, at, sums, rows, vectors, lanes);
}

ALWAYS_INLINE void tile_of_width(const block_product *p, const tile_place *at, int64_t rows,
                                 int vectors, bool ragged) {
    switch (rows) {
    case 1: tile(p, at, 1, vectors, ragged, FETCHES); break;
    case 2: tile(p, at, 2, vectors, ragged, FETCHES); break;
    case 3: tile(p, at, 3, vectors, ragged, FETCHES); break;
    case 4: tile(p, at, 4, vectors, ragged, FETCHES); break;
    case 5: tile(p, at, 5, vectors, ragged, FETCHES); break;
    default: tile(p, at, TILE_ROWS, vectors, ragged, FETCHES); break;
    }
}

static __attribute__((noinline)) void microkernel_ragged(const block_product *p,
                                                         const tile_place *at, int64_t rows) {
    tile_of_width(p, at, rows, 1, true);
}
static __attribute__((noinline)) void microkernel_1(const block_product *p, const tile_place *at,
                                                    int64_t rows) {
    tile_of_width(p, at, rows, 1, false);
}
static __attribute__((noinline)) void microkernel_2(const block_product *p, const tile_place *at,
                                                    int64_t rows) {
    tile_of_width(p, at, rows, 2, false);
}
#if TILE_VECTORS == 4
static __attribute__((noinline)) void microkernel_3(const block_product *p, const tile_place *at,
                                                    int64_t rows) {
    tile_of_width(p, at, rows, 3, false);
}
static __attribute__((noinline)) void microkernel_4(const block_product *p, const tile_place *at,
                                                    int64_t rows) {
    tile_of_width(p, at, rows, 4, false);
}
#endif

/* By the number of whole vectors in a tile's row. */
static void (*const tiles[TILE_VECTORS + 1])(const block_product *, const tile_place *, int64_t) = {
    microkernel_ragged, microkernel_1, microkernel_2,
#if TILE_VECTORS == 4
    microkernel_3,      microkernel_4,
#endif
};

/* Inside `run_float32` these loops would run out of registers, and reload A's offsets at each step.
 */
static __attribute__((noinline)) void microkernel_float32(const block_product *p,
                                                          const tile_place *at) {
    tile(p, at, TILE_ROWS, TILE_VECTORS, false, NO_CHORE);
}
static __attribute__((noinline)) void microkernel_packing(const block_product *p,
                                                          const tile_place *at) {
    tile(p, at, TILE_ROWS, TILE_VECTORS, false, PACKS);
}

/* Fills p->a_buffer with the rows at hand, and moves on past any tile that this took. */
static void pack_rows(const block_product *p, tile_place *at, int64_t rows, int64_t cols) {
    if (rows == TILE_ROWS && cols >= TILE_COLS) {
        microkernel_packing(p, at);
        at->col = TILE_COLS, at->b += p->b_panel;
    } else {
        for (int64_t i = 0; i < rows; i++)
            for (int64_t depth = 0; depth < p->k; depth++)
                p->a_buffer[depth * TILE_ROWS + i] = at->a[depth * at->a_depth + i];
    }
    at->a = p->a_buffer, at->a_depth = TILE_ROWS;
}

/* A last tile of one or two rows would wait for its few chains, so the last two tiles share. */
static inline int64_t rows_of_tile(const block_product *p, int64_t left) {
    const bool shares = left > TILE_ROWS && left <= TILE_ROWS + 2 && !p->a_buffer;
    return shares ? (left + 1) / 2 : min_i64(TILE_ROWS, left);
}

/* Row by row, so that a few rows of A stay in the first cache while B streams from the second. */
static void run_float32(const block_product *p) {
    upcoming_block upcoming = p->upcoming;
    const int64_t rows_per_tile =
        upcoming.rows
            ? ceil_div(upcoming.rows, ceil_div(p->m, TILE_ROWS) * ceil_div(p->n, TILE_COLS))
            : 0;
    fetch_stream stream =
        fetch_stream_over(p->next, p->c, ceil_div(p->m, TILE_ROWS) * p->n * p->k, TILE_COLS);
    for (int64_t row = 0, rows; row < p->m; row += rows) {
        tile_place at = {.a = (const float *)p->a + row * p->a_row,
                         .b = p->b,
                         .a_row = p->a_row,
                         .a_depth = p->a_depth,
                         .row = row,
                         .stream = &stream};
        rows = rows_of_tile(p, p->m - row);
        const int64_t cols = needed_cols(p, row, rows);
        if (p->a_buffer) {
            fetch_rows(&upcoming, rows_per_tile);
            pack_rows(p, &at, rows, cols);
        }
        if (rows == TILE_ROWS && stream.step == 0)
            for (; at.col + TILE_COLS <= cols; at.col += TILE_COLS, at.b += p->b_panel) {
                fetch_rows(&upcoming, rows_per_tile);
                microkernel_float32(p, &at);
            }
        while (at.col < cols) {
            int64_t vectors = min_i64(TILE_VECTORS, (cols - at.col) / VF_LANES);
            at.b = (const float *)p->b + at.col / TILE_COLS * p->b_panel + at.col % TILE_COLS;
            at.lanes = vectors ? VF_LANES : (int)(cols - at.col);
            fetch_rows(&upcoming, rows_per_tile);
            tiles[vectors](p, &at, rows);
            at.col += max_i64(vectors, 1) * VF_LANES;
        }
    }
}
