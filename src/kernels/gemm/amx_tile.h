/* Products in AMX's eight tile registers of 16 x 16 steps: four of sums, two of A and two of B. The
 * packed operands already have the layout that these load. The file that includes this defines
 * TILE_PRODUCT, the instruction, and SUMS_ARE_INTEGERS. */
#pragma once

#include "kernels/gemm/epilogue.h"

enum {
    SIDE = 32, /* of the square of C that the four registers hold */
    HALF = SIDE / 2,
    PIECE_ROWS = 4, /* that are finished at once */
    STEP_BYTES = 4,
};

static const struct {
    _Alignas(64) uint8_t palette;
    uint8_t unused[15];
    uint16_t row_bytes[16];
    uint8_t rows[16];
} whole_registers = {.palette = 1,
                     .row_bytes = {64, 64, 64, 64, 64, 64, 64, 64},
                     .rows = {16, 16, 16, 16, 16, 16, 16, 16}};

/* Sums that have left the registers. Rows from `done` on have yet to reach C. */
typedef struct {
    _Alignas(CACHE_LINE) float sums[SIDE][SIDE];
    int64_t row, col, rows, done;
} sum_square;

ALWAYS_INLINE void finish_piece(const block_product *p, const sum_square *s, int64_t first_row,
                                int64_t first_col, int rows, int vectors, int lanes) {
    const tile_place at = {.row = s->row + first_row, .col = s->col + first_col};
    vf sums[TILE_ROWS][TILE_VECTORS];
    EACH_SUM (i, j) {
        const vf sum = vf_load(&s->sums[first_row + i][first_col + j * VF_LANES]);
        sums[i][j] = SUMS_ARE_INTEGERS ? vf_from_int32(sum) : sum;
    }
    finish_tile(p, &at, sums, rows, vectors, lanes);
}

static void finish_rows(const block_product *p, sum_square *s, int64_t count) {
    const int64_t end = min_i64(s->rows, s->done + count), cols = min_i64(SIDE, p->n - s->col);
    int64_t i = s->done;
    for (; cols == SIDE && i + PIECE_ROWS <= end; i += PIECE_ROWS)
        finish_piece(p, s, i, 0, PIECE_ROWS, SIDE / VF_LANES, VF_LANES);
    for (; i < end; i++)
        for (int64_t j = 0; j < cols; j += VF_LANES)
            finish_piece(p, s, i, j, 1, 1, (int)min_i64(VF_LANES, cols - j));
    s->done = end;
}

/* In memory, because only a few registers outlast a call. */
typedef struct {
    const block_product *product;
    sum_square *last;
    int64_t row, col; /* of the present sum_square */
    int64_t fetched, rows_per_step;
} side_work;

/* Between two steps of the products: finishes some rows of the last square, and fetches as many of
 * the present one. */
static __attribute__((noinline)) void work_meanwhile(side_work *w) {
    const block_product *p = w->product;
    finish_rows(p, w->last, w->rows_per_step);
    const int64_t end = min_i64(SIDE, w->fetched + w->rows_per_step);
    for (int64_t i = w->fetched; i < end; i += PIECE_ROWS)
        fetch_for_epilogue(p, &(tile_place){.row = w->row + i, .col = w->col}, PIECE_ROWS,
                           SIDE / VF_LANES, true);
    w->fetched = end;
}

/* Replaces `last` with the square at [row, col]. The vector units finish it meanwhile. */
static __attribute__((noinline)) void microkernel_amx(const block_product *p, int64_t row,
                                                      int64_t col, sum_square *last) {
    const int64_t a_bytes = (int64_t)PACKED_A_STRIDE * STEP_BYTES,
                  b_bytes = (int64_t)TILE_COLS * STEP_BYTES, sum_bytes = sizeof last->sums[0];
    side_work work = {.product = p,
                      .last = last,
                      .row = row,
                      .col = col,
                      .rows_per_step = round_up(ceil_div(SIDE, p->k / HALF), PIECE_ROWS)};
    const float *a = (const float *)p->a + row * PACKED_A_STRIDE,
                *b = (const float *)p->b + col / TILE_COLS * p->b_panel + col % TILE_COLS;
    _tile_zero(0);
    _tile_zero(1);
    _tile_zero(2);
    _tile_zero(3);
    for (const float *end = a + p->k; a < end; a += HALF, b += (int64_t)HALF * TILE_COLS) {
        _tile_loadd(4, a, a_bytes);
        _tile_stream_loadd(6, b, b_bytes);
        TILE_PRODUCT(0, 4, 6);
        _tile_stream_loadd(7, b + HALF, b_bytes);
        TILE_PRODUCT(1, 4, 7);
        _tile_loadd(5, a + (int64_t)HALF * PACKED_A_STRIDE, a_bytes);
        TILE_PRODUCT(2, 5, 6);
        TILE_PRODUCT(3, 5, 7);
        work_meanwhile(&work);
    }
    _tile_stored(0, &last->sums[0][0], sum_bytes);
    _tile_stored(1, &last->sums[0][HALF], sum_bytes);
    _tile_stored(2, &last->sums[HALF][0], sum_bytes);
    _tile_stored(3, &last->sums[HALF][HALF], sum_bytes);
    last->row = row, last->col = col, last->rows = min_i64(SIDE, p->m - row), last->done = 0;
}

/* Other libraries on this thread set the registers up in their own ways, so each call does too. */
static void run_amx(const block_product *p) {
    upcoming_fetch upcoming = upcoming_fetch_of(p, SIDE, SIDE);
    sum_square last;
    last.row = last.col = last.rows = last.done = 0;
    _tile_loadconfig(&whole_registers);
    for (int64_t row = 0; row < p->m; row += SIDE)
        for (int64_t col = 0; col < needed_cols(p, row, SIDE); col += SIDE) {
            fetch_upcoming(&upcoming);
            microkernel_amx(p, row, col, &last);
        }
    finish_rows(p, &last, SIDE);
    _tile_release();
}

/* The fields of a descriptor that this tile decides. */
#define AMX_TILE .mr = SIDE, .mc = MAX_MC, .run = run_amx
