/* bfloat16 products in AMX's eight tile registers of 16 x 16 words: four of sums, two of A and two
 * of B. The packed words already have the layout that these load. */
#include "simd/avx512.h"

#include "kernels/kernels.h"
#include "simd/derived.h"

#define TILE_VECTORS 4 /* as in avx512.c, which packs for it */
#include "kernels/body/tile_finish.h"

enum {
    SIDE = AMX_ROWS, /* of the square of C that the four registers hold */
    HALF = SIDE / 2,
    PIECE_ROWS = 4, /* that are finished at once */
    WORD_BYTES = sizeof(float),
};

static const struct {
    _Alignas(64) uint8_t palette;
    uint8_t unused[15];
    uint16_t row_bytes[16];
    uint8_t rows[16];
} whole_registers = {1, {0}, {64, 64, 64, 64, 64, 64, 64, 64}, {16, 16, 16, 16, 16, 16, 16, 16}};

/* Sums that have left the registers. Rows from `done` on have yet to reach C. */
typedef struct {
    _Alignas(CACHE_LINE) float sums[SIDE][SIDE];
    int64_t row, col, rows, done;
} square;

ALWAYS_INLINE void finish_piece(const word_product *w, const square *s, int64_t first_row,
                                int64_t first_col, int rows, int vectors, int lanes) {
    const tile_place at = {.row = s->row + first_row, .col = s->col + first_col};
    vf sums[TILE_ROWS][TILE_VECTORS];
    EACH_SUM (i, j)
        sums[i][j] = vf_load(&s->sums[first_row + i][first_col + j * VF_LANES]);
    scale_tile(w, &at, sums, rows, vectors);
    finish_tile(&w->product, &at, sums, rows, vectors, lanes);
}

static void finish_rows(const word_product *w, square *s, int64_t count) {
    const int64_t end = min_i64(s->rows, s->done + count),
                  cols = min_i64(SIDE, w->product.n - s->col);
    int64_t i = s->done;
    for (; cols == SIDE && i + PIECE_ROWS <= end; i += PIECE_ROWS)
        finish_piece(w, s, i, 0, PIECE_ROWS, SIDE / VF_LANES, VF_LANES);
    for (; i < end; i++)
        for (int64_t j = 0; j < cols; j += VF_LANES)
            finish_piece(w, s, i, j, 1, 1, (int)min_i64(VF_LANES, cols - j));
    s->done = end;
}

ALWAYS_INLINE void fetch_piece(const block_product *p, const tile_place *at) {
    const epilogue *e = &p->epilogue;
    fetch_tile(p->c, p->c_stride, at, PIECE_ROWS, SIDE / VF_LANES);
    if (e->addend && e->addend != p->c)
        fetch_tile(e->addend, e->addend_stride, at, PIECE_ROWS, SIDE / VF_LANES);
    if (e->finish == FINISH_RELU2_GRADIENT)
        fetch_tile(e->saved, p->c_stride, at, PIECE_ROWS, SIDE / VF_LANES);
}

/* Replaces `last` with the square at [row, col]. The vector units finish it meanwhile. */
static void multiply_square(const word_product *w, int64_t row, int64_t col, square *last) {
    const block_product *p = &w->product;
    const int64_t a_bytes = (int64_t)LINE_WORDS * WORD_BYTES,
                  b_bytes = (int64_t)TILE_COLS * WORD_BYTES, sum_bytes = sizeof last->sums[0];
    const int64_t rows_per_step = round_up(ceil_div(SIDE, p->k / HALF), PIECE_ROWS);
    const float *a = p->a + row * LINE_WORDS,
                *b = p->b + col / TILE_COLS * TILE_COLS * p->k + col % TILE_COLS;
    _tile_zero(0);
    _tile_zero(1);
    _tile_zero(2);
    _tile_zero(3);
    for (int64_t at = 0, fetched = 0; at < p->k; at += HALF) {
        _tile_loadd(4, a + at, a_bytes);
        _tile_stream_loadd(6, b + at * TILE_COLS, b_bytes);
        _tile_dpbf16ps(0, 4, 6);
        _tile_stream_loadd(7, b + at * TILE_COLS + HALF, b_bytes);
        _tile_dpbf16ps(1, 4, 7);
        _tile_loadd(5, a + (int64_t)HALF * LINE_WORDS + at, a_bytes);
        _tile_dpbf16ps(2, 5, 6);
        _tile_dpbf16ps(3, 5, 7);
        finish_rows(w, last, rows_per_step);
        for (const int64_t end = min_i64(SIDE, fetched + rows_per_step); fetched < end;
             fetched += PIECE_ROWS)
            fetch_piece(p, &(tile_place){.row = row + fetched, .col = col});
    }
    _tile_stored(0, &last->sums[0][0], sum_bytes);
    _tile_stored(1, &last->sums[0][HALF], sum_bytes);
    _tile_stored(2, &last->sums[HALF][0], sum_bytes);
    _tile_stored(3, &last->sums[HALF][HALF], sum_bytes);
    last->row = row, last->col = col, last->rows = min_i64(SIDE, p->m - row), last->done = 0;
}

/* Other libraries on this thread set the registers up in their own ways, so each call does too. */
void multiply_bfloat16_amx(const word_product *product) {
    const block_product *p = &product->product;
    upcoming_block upcoming = p->upcoming;
    const int64_t rows_per_square =
        ceil_div(upcoming.rows, ceil_div(p->m, SIDE) * ceil_div(p->n, SIDE));
    square last;
    last.row = last.col = last.rows = last.done = 0;
    _tile_loadconfig(&whole_registers);
    for (int64_t row = 0; row < p->m; row += SIDE)
        for (int64_t col = 0; col < p->n; col += SIDE) {
            fetch_rows(&upcoming, rows_per_square);
            multiply_square(product, row, col, &last);
        }
    finish_rows(product, &last, SIDE);
    _tile_release();
}
