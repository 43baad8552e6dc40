/* What the tiles of floats and of words share: their place, and the epilogue. */
#pragma once

#include "kernels/body/fetch.h"

enum { TILE_COLS = TILE_VECTORS * VF_LANES };

/* Where a tile lies, and its operands. `lanes` is below VF_LANES only in a ragged last column. */
typedef struct {
    const float *a, *b;
    int64_t a_row, a_depth, row, col;
    int lanes;
    fetch_stream *stream;
} tile_place;

#define EACH_SUM(i, j)             \
    UNROLL                         \
    for (int i = 0; i < rows; i++) \
        UNROLL                     \
    for (int64_t j = 0; j < vectors; j++)

/* Asks for a tile's lines of a matrix before its multiply-adds, so that its end need not wait. */
ALWAYS_INLINE void fetch_tile(const float *matrix, int64_t stride, const tile_place *at, int rows,
                              int vectors) {
    EACH_SUM (i, j) {
        if (j * VF_LANES % LINE_FLOATS == 0)
            prefetch_past(matrix, ((at->row + i) * stride + at->col + j * VF_LANES) *
                                      (int64_t)sizeof(float));
    }
}

/* Multiplies the sums of words by the scales of their lines, if they have any. */
ALWAYS_INLINE void scale_tile(const word_product *w, const tile_place *at,
                              vf sums[TILE_ROWS][TILE_VECTORS], int rows, int vectors) {
    if (!w->a_scales)
        return;
    EACH_SUM (i, j)
        sums[i][j] = vf_mul(sums[i][j], vf_mul(vf_splat(w->a_scales[at->row + i]),
                                               vf_load(w->b_scales + at->col + j * VF_LANES)));
}

ALWAYS_INLINE void finish_tile(const block_product *p, const tile_place *at,
                               vf sums[TILE_ROWS][TILE_VECTORS], int rows, int vectors, int lanes) {
    const epilogue *e = &p->epilogue;
    const int64_t stride = p->c_stride, corner = at->row * stride + at->col;
    if (e->alpha != 1) {
        EACH_SUM (i, j)
            sums[i][j] = vf_mul(sums[i][j], vf_splat(e->alpha));
    }
    if (e->addend) {
        const float *addend = e->addend + at->row * e->addend_stride + at->col;
        EACH_SUM (i, j) {
            vf old = vf_load_upto(addend + i * e->addend_stride + j * VF_LANES, lanes);
            sums[i][j] = vf_fma(old, vf_splat(e->beta), sums[i][j]);
        }
    }
    if (e->bias) {
        EACH_SUM (i, j)
            sums[i][j] = vf_add(sums[i][j], vf_load_upto(e->bias + at->col + j * VF_LANES, lanes));
    }
    if (e->finish == FINISH_RELU2) {
        EACH_SUM (i, j)
            sums[i][j] = vf_relu2(sums[i][j]);
    } else if (e->finish == FINISH_RELU2_GRADIENT) {
        EACH_SUM (i, j) { /* the square root of a rounded square is exact */
            vf relu = vf_sqrt(vf_load_upto(e->saved + corner + i * stride + j * VF_LANES, lanes));
            sums[i][j] = vf_mul(sums[i][j], vf_add(relu, relu));
        }
    }
    float *c = p->c + corner;
    EACH_SUM (i, j)
        vf_store_upto(c + i * stride + j * VF_LANES, sums[i][j], lanes);
}
