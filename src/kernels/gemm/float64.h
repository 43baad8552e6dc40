/* The microkernel of float64, with its packing. Its epilogue has the linear steps alone. */
#pragma once

#include "kernels/body/fetch.h"

enum {
    DOUBLE_VECTORS = TILE_VECTORS > 1 ? 2 : 1,
    DOUBLE_COLS = DOUBLE_VECTORS * VD_LANES,
    DOUBLE_A_STRIDE = PACKED_A_STRIDE / 2, /* the same bytes as in the other formats */
};

static void pack_a_float64(const packing *p) {
    const double *from = p->from.data;
    double *to = p->to;
    for (int64_t row = 0; row < p->rows; row++)
        for (int64_t at = 0; at < p->depth; at++)
            to[row * DOUBLE_A_STRIDE + at] = from[row * p->from.row + at * p->from.col];
}

static void pack_b_float64(const packing *p) {
    for (int64_t col = 0; col < p->rows; col += DOUBLE_COLS) {
        const double *from = matrix_element(&p->from, col, 0);
        double *to = (double *)p->to + col / DOUBLE_COLS * p->panel_stride;
        const int64_t cols = min_i64(DOUBLE_COLS, p->rows - col);
        for (int64_t at = 0; at < p->depth; at++, from += p->from.col, to += DOUBLE_COLS)
            if (cols == DOUBLE_COLS && p->from.row == 1)
                memcpy(to, from, sizeof(double) * DOUBLE_COLS);
            else
                for (int64_t j = 0; j < cols; j++)
                    to[j] = from[j * p->from.row];
    }
}

static __attribute__((noinline)) void microkernel_float64(const double *a, const double *b,
                                                          int64_t k, double *tile) {
    vd sums[TILE_ROWS * DOUBLE_VECTORS];
    UNROLL
    for (int64_t i = 0; i < COUNT_OF(sums); i++)
        sums[i] = vd_splat(0);
    for (int64_t p = 0; p < k; p++) {
        UNROLL
        for (int64_t i = 0; i < COUNT_OF(sums); i++)
            sums[i] = vd_fma(vd_splat(a[i / DOUBLE_VECTORS * DOUBLE_A_STRIDE + p]),
                             vd_load(b + p * DOUBLE_COLS + i % DOUBLE_VECTORS * VD_LANES), sums[i]);
    }
    UNROLL
    for (int64_t i = 0; i < COUNT_OF(sums); i++)
        vd_store(tile + i * VD_LANES, sums[i]);
}

static void finish_float64_row(const block_product *p, int64_t row, int64_t col,
                               const double *sums) {
    const double alpha = p->epilogue.alpha, beta = p->epilogue.beta, *bias = p->bias,
                 *addend = element_at(p->epilogue.addend, ORTHIC_FLOAT64,
                                      row * p->epilogue.addend_stride + col);
    double *c = (double *)p->c + row * p->c_stride + col;
    for (int64_t j = 0, cols = min_i64(DOUBLE_COLS, p->n - col); j < cols; j++)
        c[j] = alpha * sums[j] + (addend ? beta * addend[j] : 0) + (bias ? bias[col + j] : 0);
}

static void run_float64(const block_product *p) {
    double tile[TILE_ROWS * DOUBLE_COLS];
    for (int64_t row = 0; row < p->m; row += TILE_ROWS)
        for (int64_t col = 0; col < p->n; col += DOUBLE_COLS) {
            microkernel_float64((const double *)p->a + row * DOUBLE_A_STRIDE,
                                (const double *)p->b + col / DOUBLE_COLS * p->b_panel, p->k, tile);
            for (int64_t i = 0; i < min_i64(TILE_ROWS, p->m - row); i++)
                finish_float64_row(p, row + i, col, tile + i * DOUBLE_COLS);
        }
}
