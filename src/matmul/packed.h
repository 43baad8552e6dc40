/* Packed right operands: a block at a time, or whole and ahead of many products. */
#pragma once

#include "matmul/blocking.h"

/* Panels of [steps, nr] that start `panel_stride` steps apart, and a scale for each column. */
typedef struct {
    void *panels;
    int64_t panel_stride;
    float *scales; /* unused without has_scales */
} packed_block;

/* Packs B[start : start + depth, col : col + cols] of a problem that has its blocking. */
void pack_b_block(const matmul_problem *problem, int64_t start, int64_t depth, int64_t col,
                  int64_t cols, packed_block to);

/* Writes the factors of `count` rows or columns of a float8 operand, from number `first` on. */
void float8_factors(const matrix *operand, int64_t first, int64_t count, float *factors);

/* The block from depth `start` and column `col` on, of a B that was packed ahead. */
packed_block packed_block_at(const matmul_problem *problem, int64_t start, int64_t col);

/* Packing ahead. The result serves as B in products with the n, k and arithmetic of `like`, whose A
 * has the same dtype and layout. k is above 0. The `count` members of a batch are packed one after
 * the other. */
int64_t packed_b_bytes(const orthic_context *context, const matmul_problem *like, int64_t count);
matrix pack_b_ahead(orthic_context *context, const matmul_problem *like, int64_t count, void *room);

/* A packed matrix from a column on, which is a multiple of 64. */
static inline matrix packed_columns(matrix packed, int64_t first) {
    packed.layout.first_col += (int32_t)first;
    return packed;
}

/* The B for a product: the packed copy if that is required, or gives the plain B's bits. */
matrix prefer_packed(const orthic_context *context, const matmul_problem *plain,
                     const matrix *packed);
