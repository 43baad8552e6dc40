/* Copies into the layouts that the tile reads best. */
#pragma once

#include <string.h>

#include "kernels/body/tile.h"

/* Rows of a block lie far apart and are short, which the hardware's prefetcher follows badly. */
enum { PREFETCH_ROWS = 8 };

static inline void prefetch_row(const float *row, int64_t count) {
    for (int64_t i = 0; i < count; i += LINE_FLOATS)
        __builtin_prefetch(row + i);
}

static void pack_b(const float *b, int64_t stride, int64_t k, int64_t n, float *packed) {
    for (int64_t p = 0; p < k; p++) {
        const float *row = b + p * stride;
        if (p + PREFETCH_ROWS < k)
            prefetch_row(row + PREFETCH_ROWS * stride, n);
        float *to = packed + p * TILE_COLS;
        int64_t j = 0;
        for (; j + TILE_COLS <= n; j += TILE_COLS, to += k * TILE_COLS) {
            UNROLL
            for (int v = 0; v < TILE_COLS; v += VF_LANES)
                vf_store(to + v, vf_load(row + j + v));
        }
        for (; j < n; j += VF_LANES, to += VF_LANES)
            vf_store(to, vf_load_upto(row + j, n - j));
    }
}

static void pack_a(const float *a, int64_t stride, int64_t m, int64_t k, float *packed) {
    for (int64_t p = 0; p < k; p++) {
        const float *column = a + p * stride;
        if (p + PREFETCH_ROWS < k)
            prefetch_row(column + PREFETCH_ROWS * stride, m);
        float *to = packed + p * PACKED_A_STRIDE;
        int64_t i = 0;
        for (; i + PACKED_A_STRIDE <= m; i += TILE_ROWS, to += k * PACKED_A_STRIDE)
            memcpy(to, column + i,
                   PACKED_A_STRIDE * sizeof(float)); /* one move; two spare floats */
        for (; i + TILE_ROWS <= m; i += TILE_ROWS, to += k * PACKED_A_STRIDE)
            memcpy(to, column + i, TILE_ROWS * sizeof(float));
        for (; i < m; i++)
            *to++ = column[i];
    }
}

/* At most VF_LANES x VF_LANES. */
ALWAYS_INLINE void load_transposed(const float *from, int64_t stride, int64_t rows, int64_t cols,
                                   vf block[VF_LANES]) {
    UNROLL
    for (int i = 0; i < VF_LANES; i++)
        block[i] = i < rows ? vf_load_upto(from + i * stride, cols) : vf_zero();
    vf_transpose(block);
}

ALWAYS_INLINE void transpose_block(const float *from, int64_t from_stride, int64_t rows,
                                   int64_t cols, float *to, int64_t to_stride) {
    vf block[VF_LANES];
    load_transposed(from, from_stride, rows, cols, block);
    UNROLL
    for (int j = 0; j < VF_LANES; j++)
        if (j < cols)
            vf_store_upto(to + j * to_stride, block[j], rows);
}

static void transpose(const float *from, int64_t from_stride, int64_t rows, int64_t cols, float *to,
                      int64_t to_stride) {
    for (int64_t i = 0; i < rows; i += VF_LANES)
        for (int64_t j = 0; j < cols; j += VF_LANES) {
            const float *source = from + i * from_stride + j;
            float *target = to + j * to_stride + i;
            if (i + VF_LANES <= rows && j + VF_LANES <= cols)
                transpose_block(source, from_stride, VF_LANES, VF_LANES, target, to_stride);
            else
                transpose_block(source, from_stride, rows - i, cols - j, target, to_stride);
        }
}

static void mirror(float *matrix, int64_t stride, int64_t size) {
    for (int64_t i = 0; i < size; i += VF_LANES) {
        int64_t count = min_i64(VF_LANES, size - i);
        float *corner = matrix + i * stride + i;
        vf block[VF_LANES];
        load_transposed(corner, stride, count, count, block);
        UNROLL
        for (int row = 0; row < VF_LANES; row++)
            if (row < count) {
                vf lower = vf_load_upto(corner + row * stride, count);
                vf_store_upto(corner + row * stride, vf_keep_upto(lower, row, block[row]), count);
            }
        transpose(matrix + i * stride, stride, count, i, matrix + i, stride);
    }
}
