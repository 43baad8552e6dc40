/* A few rows times a transposed matrix, which is read where it lies: both run along the sum. */
#pragma once

#include "kernels/body/fetch.h"

enum { DOT_ROWS = 4, DOT_COLS = VF_REGISTERS / 8, DOT_SUMS = DOT_ROWS * DOT_COLS };

typedef struct {
    const float *a[DOT_ROWS], *b[DOT_COLS]; /* past an edge, the last one again */
    vf sums[DOT_SUMS + VF_LANES];           /* with zeros after them, to fold whole vectors */
} dot_tile;

ALWAYS_INLINE void add_products(dot_tile *t, int rows, int64_t p, int64_t left) {
    vf b[DOT_COLS];
    UNROLL
    for (int j = 0; j < DOT_COLS; j++)
        b[j] = vf_held(vf_load_upto(t->b[j] + p, left));
    UNROLL
    for (int i = 0; i < rows; i++) {
        const vf a = vf_held(vf_load_upto(t->a[i] + p, left));
        UNROLL
        for (int j = 0; j < DOT_COLS; j++)
            t->sums[i * DOT_COLS + j] = vf_fma(a, b[j], t->sums[i * DOT_COLS + j]);
    }
}

/* Of at most `rows` rows from `row` on, and DOT_COLS columns from `col` on. */
ALWAYS_INLINE void dot_tile_at(const dot_products *p, int rows, int64_t row, int64_t col,
                               fetch_stream *stream) {
    dot_tile t;
    UNROLL
    for (int i = 0; i < DOT_SUMS; i++)
        t.sums[i] = t.sums[DOT_SUMS + i % VF_LANES] = vf_zero();
    UNROLL
    for (int i = 0; i < rows; i++)
        t.a[i] = p->a + min_i64(row + i, p->m - 1) * p->a_stride;
    UNROLL
    for (int j = 0; j < DOT_COLS; j++)
        t.b[j] = p->b + min_i64(col + j, p->n - 1) * p->b_stride;
    int64_t depth = 0;
    for (const int64_t k = p->k; depth + VF_LANES <= k; depth += VF_LANES) {
        fetch_lines(stream, DOT_COLS * VF_LANES);
        add_products(&t, rows, depth, VF_LANES);
    }
    if (depth < p->k)
        add_products(&t, rows, depth, p->k - depth);
    float results[DOT_SUMS + VF_LANES];
    UNROLL
    for (int i = 0; i < DOT_SUMS; i += VF_LANES)
        vf_store(results + i, vf_lane_sums(t.sums + i));
    for (int64_t i = 0; i < min_i64(rows, p->m - row); i++) {
        float *c = p->c + (row + i) * p->c_stride + col;
        if (col + DOT_COLS <= p->n)
            memcpy(c, results + i * DOT_COLS, DOT_COLS * sizeof(float));
        else
            for (int64_t j = 0; j < p->n - col; j++)
                c[j] = results[i * DOT_COLS + j];
    }
}

static __attribute__((noinline)) void microkernel_dots(const dot_products *given) {
    const dot_products p = *given; /* a copy, which the stores cannot alias */
    fetch_stream stream =
        fetch_stream_over(p.next, p.b, ceil_div(p.m, DOT_ROWS) * p.n * p.k, DOT_COLS * VF_LANES);
    for (int64_t col = 0; col < p.n; col += DOT_COLS)
        for (int64_t row = 0; row < p.m; row += DOT_ROWS) {
            if (row + 1 == p.m)
                dot_tile_at(&p, 1, row, col, &stream);
            else
                dot_tile_at(&p, DOT_ROWS, row, col, &stream);
        }
}
