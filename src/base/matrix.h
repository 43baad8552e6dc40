/* The one view of a matrix that products take, on a CPU and on a GPU. Its user knows the shape. */
#pragma once

#include "base/dtypes/quantized.h"
#include "base/tensor.h"

/* How a right operand was packed ahead of its products. */
typedef struct {
    const struct microkernel *kernel; /* NULL if the matrix is strided */
    int64_t depth;                    /* of each block of the sum */
    int32_t cols, first_col; /* all that were packed, with padding; where this view starts */
    bool is_required;        /* it takes the plain matrix's place, for any rows and arithmetic */
} packed_layout;

/* Element [i, j] lies i * row + j * col elements from data, unless the matrix is packed or
 * quantized. */
typedef struct {
    void *data;
    int64_t row, col;
    int64_t step; /* from one matrix of a batch to the next */
    orthic_dtype dtype;
    /* With float8, row i of a left operand or column i of a right one stands for its codes over
     * scales[i], or over scales[0] without has_many_scales. */
    bool has_many_scales;
    const float *scales;
    packed_layout layout;
    /* With `bits` above 0 it is a quantized right operand: `data` holds the groups of quantized.h,
     * and the view starts at their element `origin`. Its dtype is then bfloat16, which the engine
     * never reads in place. */
    int32_t bits;
    int64_t origin;
} matrix;

static inline matrix typed_rows(const void *data, orthic_dtype dtype, int64_t stride) {
    return (matrix){.data = (void *)data, .row = stride, .col = 1, .dtype = dtype};
}

static inline matrix by_rows(const float *data, int64_t stride) {
    return typed_rows(data, ORTHIC_FLOAT32, stride);
}

static inline matrix transposed(matrix x) {
    const int64_t row = x.row;
    x.row = x.col, x.col = row;
    return x;
}

static inline bool has_unit_stride(const matrix *x) { return x->row == 1 || x->col == 1; }

/* NULL for a matrix without data. */
static inline void *matrix_element(const matrix *x, int64_t i, int64_t j) {
    return element_at(x->data, x->dtype, i * x->row + j * x->col);
}

static inline matrix moved_by(matrix x, int64_t elements) {
    if (x.bits)
        x.origin += elements;
    else
        x.data = element_at(x.data, x.dtype, elements);
    return x;
}

/* The part of a strided matrix that starts at [i, j]. Its scales stay where they are. */
static inline matrix submatrix(matrix x, int64_t i, int64_t j) {
    return moved_by(x, i * x.row + j * x.col);
}

static inline matrix batch_member(matrix x, int64_t index) { return moved_by(x, index * x.step); }
