/* Transposes, a square of vectors at a time. */
#pragma once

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

static inline void transpose(const float *from, int64_t from_stride, int64_t rows, int64_t cols,
                             float *to, int64_t to_stride) {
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

static inline void mirror(float *square, int64_t stride, int64_t size) {
    for (int64_t i = 0; i < size; i += VF_LANES) {
        int64_t count = min_i64(VF_LANES, size - i);
        float *corner = square + i * stride + i;
        vf block[VF_LANES];
        load_transposed(corner, stride, count, count, block);
        UNROLL
        for (int row = 0; row < VF_LANES; row++)
            if (row < count) {
                vf lower = vf_load_upto(corner + row * stride, count);
                vf_store_upto(corner + row * stride, vf_keep_upto(lower, row, block[row]), count);
            }
        transpose(square + i * stride, stride, count, i, square + i, stride);
    }
}
