/* Products of any dtype and strides, block by block through copies in one thread's scratch. */
#pragma once

#include "kernels/kernels.h"

/* Element [i, j] lies i * row + j * col elements from data. */
typedef struct {
    void *data;
    int64_t row, col;
} strided_matrix;

static inline strided_matrix strided_transposed(strided_matrix x) {
    return (strided_matrix){x.data, x.col, x.row};
}

/* C[m, n] = A[m, k] B[k, n] + bias. The bias has no data, or a row stride of 0. */
typedef struct {
    orthic_dtype dtype;
    int64_t m, n, k;
    strided_matrix a, b, bias, c;
} staged_product;

typedef struct {
    int64_t rows, cols;
} block_size;

/* The largest blocks with at most `most_work` multiply-adds, unless those would be tiny.
 * The bits do not depend on it. C is not empty. */
block_size staged_block_size(const staged_product *p, double most_work);

static inline int64_t staged_block_count(const staged_product *p, block_size size) {
    return ceil_div(p->m, size.rows) * ceil_div(p->n, size.cols);
}

int64_t staged_scratch_bytes(void);
void staged_multiply_block(orthic_context *worker, const staged_product *p, block_size size,
                           int64_t block);
