/* Copies into the layouts that the tile reads best. */
#pragma once

#include "kernels/body/tile.h"

/* Steps of depth taken at a time. Panels lie a multiple of the cache's period apart, so filling
 * all of them step by step would evict each line before it is full. */
enum { PACK_STEPS = 8 };

static void pack_b(const float *b, int64_t stride, int64_t k, int64_t n, float *packed) {
    const int64_t whole = n - n % TILE_COLS;
    for (int64_t start = 0; start < k; start += PACK_STEPS) {
        const int64_t end = min_i64(k, start + PACK_STEPS);
        for (int64_t j = 0; j < whole; j += TILE_COLS)
            for (int64_t p = start; p < end; p++) {
                UNROLL
                for (int v = 0; v < TILE_COLS; v += VF_LANES) {
                    if (v % LINE_FLOATS == 0)
                        __builtin_prefetch(b + min_i64(p + PACK_STEPS, k - 1) * stride + j + v, 0,
                                           2);
                    vf_store(packed + j * k + p * TILE_COLS + v, vf_load(b + p * stride + j + v));
                }
            }
    }
    for (int64_t j = whole; j < n; j += VF_LANES)
        for (int64_t p = 0; p < k; p++)
            vf_store(packed + whole * k + p * TILE_COLS + j - whole,
                     vf_load_upto(b + p * stride + j, n - j));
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
