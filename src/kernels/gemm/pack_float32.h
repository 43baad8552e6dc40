/* Packing for the float32 microkernel: plain copies where those will do, and any strides. */
#pragma once

#include "kernels/gemm/pack.h"

static float scattered_element(const packing *p, int64_t row, int64_t at) {
    return (float)element_get(p->from.dtype, p->from.data, row * p->from.row + at * p->from.col);
}

static void pack_a_float32(const packing *p) {
    if (has_unit_stride(&p->from)) {
        pack_to(FORMAT_FLOAT32, true, p);
        return;
    }
    for (int64_t row = 0; row < p->rows; row++)
        for (int64_t at = 0; at < p->depth; at++)
            ((float *)p->to)[row * PACKED_A_STRIDE + at] = scattered_element(p, row, at);
}

/* The first `cols` columns of a B with contiguous rows, which are whole panels. */
ALWAYS_INLINE void copy_panels_from(orthic_dtype dtype, const packing *p, int64_t cols) {
    const void *from = p->from.data;
    float *to = p->to;
    const int64_t depth = p->depth, stride = p->from.col, panel_stride = p->panel_stride,
                  bytes = dtype_bytes(dtype);
    for (int64_t start = 0; start < depth; start += PACK_STEPS)
        for (int64_t j = 0; j < cols; j += TILE_COLS)
            for (int64_t at = start; at < min_i64(depth, start + PACK_STEPS); at++) {
                const int64_t first = at * stride + j;
                UNROLL
                for (int v = 0; v < TILE_COLS; v += VF_LANES) {
                    if (v * bytes % CACHE_LINE == 0)
                        prefetch_to_second_cache(
                            from, (uintptr_t)((first + PACK_STEPS * stride + v) * bytes));
                    vf_store(to + j / TILE_COLS * panel_stride + at * TILE_COLS + v,
                             vf_load_as(dtype, from, first + v, VF_LANES));
                }
            }
}

static void copy_panels(const packing *p, int64_t cols) {
    if (p->from.dtype == ORTHIC_FLOAT32)
        copy_panels_from(ORTHIC_FLOAT32, p, cols);
    else if (p->from.dtype == ORTHIC_BFLOAT16)
        copy_panels_from(ORTHIC_BFLOAT16, p, cols);
    else
        copy_panels_from(ORTHIC_FLOAT16, p, cols);
}

static void pack_b_float32(const packing *p) {
    const bool is_copy = p->from.row == 1 && !dtype_is_float8(p->from.dtype) && !p->gain;
    if (!has_unit_stride(&p->from)) {
        for (int64_t at = 0; at < p->depth; at++)
            for (int64_t col = 0; col < p->rows; col++)
                panel_column(p, col)[at * TILE_COLS] = scattered_element(p, col, at);
    } else if (p->from.dtype == ORTHIC_FLOAT32 && p->from.row != 1) {
        for (int64_t col = 0; col < p->rows; col += TILE_COLS)
            transpose(matrix_element(&p->from, col, 0), p->from.row,
                      min_i64(TILE_COLS, p->rows - col), p->depth, panel_column(p, col), TILE_COLS);
    } else {
        const int64_t copied = is_copy ? p->rows - p->rows % TILE_COLS : 0;
        packing rest = *p;
        rest.from = submatrix(p->from, copied, 0), rest.rows -= copied;
        rest.to = panel_column(p, copied);
        if (copied > 0)
            copy_panels(p, copied);
        if (rest.rows > 0)
            pack_to(FORMAT_FLOAT32, false, &rest);
    }
}
