/* The products of a block of queries with a chunk of keys, straight on the microkernels, since all
 * is in cache. Scores are kept transposed, [key, query]. Then K and V are read by rows in every
 * product, and only a block of queries (and of dout) is ever transposed.
 *
 * Chunks beside the block are always multiplied in float32. They are too small to repay packing,
 * and a scale over their keys would let a query depend on later ones. */
#pragma once

#include <string.h>

#include "ops/attention/query_block.h"

static inline bool is_rounded(const query_block *block, key_chunk chunk) {
    return block->rounding && chunk.key < block->position;
}

/* B [depth, cols], given as its transpose. */
static inline void pack_right(const query_block *block, matrix from, int64_t cols, int64_t depth,
                              packed_block *to) {
    to->panel_stride = packed_steps(block->rounding, depth) * block->rounding->nr;
    block->rounding->pack_b(&(packing){.from = from,
                                       .rows = cols,
                                       .depth = depth,
                                       .to = to->panels,
                                       .panel_stride = to->panel_stride,
                                       .scales = to->scales});
}

/* C[m, n] = alpha A[m, k] B[k, n], plus C if it accumulates. */
typedef struct {
    int64_t m, n, k;
    matrix a, b, c;
    const packed_block *packed_b; /* in place of b, if the product is rounded */
    float alpha;
    bool accumulates;
} chunk_product;

static inline void multiply(const query_block *block, key_chunk chunk, const chunk_product *p) {
    const microkernel *kernel = &block->kernels->gemm->float32;
    block_product product = {.m = p->m,
                             .n = p->n,
                             .k = p->k,
                             .a = p->a.data,
                             .a_row = p->a.row,
                             .a_depth = p->a.col,
                             .b = p->b.data,
                             .b_panel = kernel->nr,
                             .b_depth = p->b.row,
                             .c = p->c.data,
                             .c_stride = p->c.row,
                             .epilogue = {.alpha = p->alpha,
                                          .beta = 1,
                                          .addend = p->accumulates ? p->c.data : NULL,
                                          .addend_stride = p->c.row}};
    if (is_rounded(block, chunk)) {
        const block_buffers *buffers = &block->buffers;
        kernel = block->rounding;
        kernel->pack_a(&(packing){.from = p->a,
                                  .rows = p->m,
                                  .depth = p->k,
                                  .to = buffers->packed_left,
                                  .scales = buffers->left_scales});
        product.k = packed_steps(kernel, p->k);
        product.a = buffers->packed_left, product.a_row = PACKED_A_STRIDE, product.a_depth = 1;
        product.b = p->packed_b->panels, product.b_panel = p->packed_b->panel_stride;
        product.b_depth = kernel->nr;
        if (is_integer_format(kernel->format))
            product.a_scales = buffers->left_scales, product.b_scales = p->packed_b->scales;
    }
    kernel->run(&product);
}

/* Up to QUERY_BLOCK rows of one head as float32, from element `at` of q, k, v or out on: in place,
 * or converted into `room`. */
static inline matrix load_rows(const query_block *block, const void *all, int64_t at,
                               int64_t stride, int64_t count, float *room) {
    const void *first = element_at(all, block->dtype, at);
    if (block->dtype == ORTHIC_FLOAT32)
        return by_rows(first, stride);
    block->kernels->from_bf16_rows(first, stride, count, block->size, room);
    return by_rows(room, block->size);
}

static inline matrix load_queries(const query_block *block, const void *q) {
    return load_rows(block, q, block->q_at, block->q_stride, block->count, block->buffers.q);
}

/* The chunk's rows of k or v. Packing takes them in any dtype. */
static inline matrix load_chunk(const query_block *block, key_chunk chunk, const void *all,
                                float *room) {
    const int64_t at = chunk_offset(block, chunk);
    if (is_rounded(block, chunk))
        return typed_rows(element_at(all, block->dtype, at), block->dtype, block->kv_stride);
    return load_rows(block, all, at, block->kv_stride, chunk.keys, room);
}

/* For score_chunk, and with `scatters` for scatter_chunk too. */
static inline void prepare_operand(const query_block *block, matrix rows, bool scatters,
                                   query_operand *x) {
    x->rows = rows;
    if (block->count < block->padded)
        memset(x->transposed, 0, (size_t)block->size * QUERY_BLOCK * sizeof(float));
    block->kernels->transpose(rows.data, rows.row, block->count, block->size, x->transposed,
                              QUERY_BLOCK);
    if (block->rounding)
        pack_right(block, transposed(by_rows(x->transposed, QUERY_BLOCK)), block->count,
                   block->size, &x->packed_transposed);
    if (block->rounding && scatters)
        pack_right(block, transposed(rows), block->size, block->count, &x->packed_rows);
}

/* to[key, query] = alpha * rows[key] . x[query], for the chunk's rows of K or V. */
static inline void score_chunk(const query_block *block, key_chunk chunk, matrix rows,
                               const query_operand *x, float alpha, float *to) {
    multiply(block, chunk,
             &(chunk_product){.m = chunk.keys,
                              .n = block->padded - chunk.query,
                              .k = block->size,
                              .a = rows,
                              .b = by_rows(x->transposed + chunk.query, QUERY_BLOCK),
                              .c = by_rows(to + chunk.query, QUERY_BLOCK),
                              .packed_b = &x->packed_transposed,
                              .alpha = alpha});
}

/* to[query] += alpha * sum over the chunk of weights[key, query] * rows[key]. The first chunk
 * overwrites. */
static inline void gather_chunk(const query_block *block, key_chunk chunk, const float *weights,
                                matrix rows, float alpha, matrix to) {
    packed_block packed = block->buffers.packed_chunk;
    if (is_rounded(block, chunk))
        pack_right(block, transposed(rows), block->size, chunk.keys, &packed);
    multiply(block, chunk,
             &(chunk_product){.m = block->count - chunk.query,
                              .n = block->size,
                              .k = chunk.keys,
                              .a = transposed(by_rows(weights + chunk.query, QUERY_BLOCK)),
                              .b = rows,
                              .c = submatrix(to, chunk.query, 0),
                              .packed_b = &packed,
                              .alpha = alpha,
                              .accumulates = chunk.key > block->first_key});
}

/* to[key] += alpha * sum over the queries of weights[key, query] * x[query], where `to` starts at
 * the chunk. A key first meets its own block of queries in the group's first head, which
 * overwrites. */
static inline void scatter_chunk(const query_block *block, key_chunk chunk, const float *weights,
                                 const query_operand *x, float alpha, matrix to) {
    multiply(block, chunk,
             &(chunk_product){.m = chunk.keys,
                              .n = block->size,
                              .k = block->count - chunk.query,
                              .a = by_rows(weights + chunk.query, QUERY_BLOCK),
                              .b = submatrix(x->rows, chunk.query, 0),
                              .c = to,
                              .packed_b = &x->packed_rows,
                              .alpha = alpha,
                              .accumulates = chunk.key < block->position || !block->leads_group});
}
