/* The register tile over packed operands. It computes TILE_ROWS or SHORT_ROWS rows and whole
 * vectors, and stores what lies in C.
 *
 * The file that includes it defines the following, which gives a tile's sums in float32:
 *   void sum_tile(const float *a, const float *b, int64_t steps, vf sums[][], int rows,
 *                 int vectors) */
#pragma once

#include "kernels/gemm/epilogue.h"

enum { SHORT_ROWS = 2 };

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

ALWAYS_INLINE void packed_tile(const block_product *p, const tile_place *at, int rows,
                               int vectors) {
    fetch_for_epilogue(p, at, rows, vectors, true);
    vf sums[TILE_ROWS][TILE_VECTORS];
    sum_tile(at->a, at->b, p->k, sums, rows, vectors);
    const int64_t cols = (int64_t)vectors * VF_LANES;
    if (at->row + rows <= p->m && at->col + cols <= p->n) {
        finish_tile(p, at, sums, rows, vectors, VF_LANES);
        return;
    }
    float values[TILE_ROWS * TILE_COLS];
    EACH_SUM (i, j)
        vf_store(values + (int64_t)i * TILE_COLS + j * VF_LANES, sums[i][j]);
    finish_edge(p, at, cols, values);
}

static __attribute__((noinline)) void microkernel_packed(const block_product *p,
                                                         const tile_place *at) {
    packed_tile(p, at, TILE_ROWS, TILE_VECTORS);
}

/* At the diagonal and the last columns. */
static __attribute__((noinline)) void microkernel_packed_half(const block_product *p,
                                                              const tile_place *at) {
    packed_tile(p, at, TILE_ROWS, (TILE_VECTORS + 1) / 2);
}

/* For the last one or two rows, which are all that one stream of generation has. */
static __attribute__((noinline)) void microkernel_packed_short(const block_product *p,
                                                               const tile_place *at) {
    packed_tile(p, at, SHORT_ROWS, TILE_VECTORS);
}

ALWAYS_INLINE void run_tile(const block_product *p, const tile_place *at, int64_t cols) {
    (2 * (cols - at->col) <= TILE_COLS ? microkernel_packed_half
     : p->m - at->row <= SHORT_ROWS    ? microkernel_packed_short
                                       : microkernel_packed)(p, at);
}

/* Prefetches the next tile's part of C for writing. Every thread has read the previous results
 * there, and taking a cache line back from another cache domain lasts longer than a tile. */
static inline void fetch_next_results(const block_product *p, const tile_place *at) {
    const epilogue *e = &p->epilogue;
    const int64_t bytes = dtype_bytes(p->c_dtype), first = (at->col + TILE_COLS) * bytes;
    for (int64_t i = at->row; i < min_i64(p->m, at->row + TILE_ROWS); i++)
        for (int64_t j = first; j < first + TILE_COLS * bytes; j += CACHE_LINE) {
            prefetch_for_writing(p->c, i * p->c_stride * bytes + j);
            if (e->finish == FINISH_ACTIVATION && e->factor)
                prefetch_for_writing(e->factor, i * e->z_stride * bytes + j);
        }
}

/* A panel at a time, while the next one is fetched in equal parts between its tiles. */
static void run_by_panels(const block_product *p, upcoming_fetch *upcoming) {
    const int64_t part = round_up(ceil_div(p->b_panel, ceil_div(p->m, TILE_ROWS)), LINE_FLOATS);
    for (tile_place at = {.b = p->b}; at.col < p->n; at.col += TILE_COLS, at.b += p->b_panel) {
        int64_t fetched = p->b_panel;
        for (at.row = 0; at.row < p->m; at.row += TILE_ROWS) {
            for (const int64_t end = fetched + part; fetched < end; fetched += LINE_FLOATS)
                prefetch_to_second_cache(at.b, (uintptr_t)fetched * sizeof(float));
            fetch_upcoming(upcoming);
            if (at.col + TILE_COLS < p->n)
                fetch_next_results(p, &at);
            at.a = (const float *)p->a + at.row * PACKED_A_STRIDE;
            run_tile(p, &at, p->n);
        }
    }
}

static void run_packed(const block_product *p) {
    upcoming_fetch upcoming = upcoming_fetch_of(p, TILE_ROWS, TILE_COLS);
    if (p->streams_b && p->m > SHORT_ROWS) {
        run_by_panels(p, &upcoming);
        return;
    }
    for (int64_t row = 0; row < p->m; row += TILE_ROWS) {
        tile_place at = {.a = (const float *)p->a + row * PACKED_A_STRIDE, .b = p->b, .row = row};
        for (const int64_t cols = needed_cols(p, row, TILE_ROWS); at.col < cols;
             at.col += TILE_COLS, at.b += p->b_panel) {
            fetch_upcoming(&upcoming);
            run_tile(p, &at, cols);
        }
    }
}

/* The fields of a descriptor that this tile decides. */
#define PACKED_TILE .mr = TILE_ROWS, .mc = PACKED_ROWS, .run = run_packed
