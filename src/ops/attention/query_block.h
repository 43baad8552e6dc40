/* What both passes do with a block of queries. Scores are kept transposed, [key, query]. Then K and
 * V are read by rows in every product, and only a block of queries (and of dout) is ever
 * transposed. */
#pragma once

#include <math.h>
#include <string.h>

#include "ops/attention/attention.h"

typedef struct {
    float *q_transposed, *dout_transposed; /* [head_size, QUERY_BLOCK] */
    float *q, *out, *k, *v; /* [QUERY_BLOCK, head_size]: float32 copies of rows of bfloat16 */
    float *dp;              /* [QUERY_BLOCK keys, QUERY_BLOCK] */
    float *scores;          /* [keys, QUERY_BLOCK] */
} block_buffers;

enum { HEAD_BUFFERS = 6 }; /* those before dp */

static inline block_buffers lay_out(float *scratch, int64_t head_size) {
    const int64_t each = head_size * QUERY_BLOCK;
    float *dp = scratch + HEAD_BUFFERS * each;
    return (block_buffers){.q = scratch,
                           .out = scratch + each,
                           .k = scratch + 2 * each,
                           .v = scratch + 3 * each,
                           .q_transposed = scratch + 4 * each,
                           .dout_transposed = scratch + 5 * each,
                           .dp = dp,
                           .scores = dp + (int64_t)QUERY_BLOCK * QUERY_BLOCK};
}

static inline int64_t length_of(const attention_problem *p, int64_t sequence) {
    return p->cu_seqlens[sequence + 1] - p->cu_seqlens[sequence];
}

static inline int64_t group_size(const attention_problem *p) { return p->heads / p->kv_heads; }

/* Numbers the blocks of all sequences without a table: a sequence's blocks take the slots from this
 * one on, and leave at most one unused before the next sequence's. */
static inline int64_t first_slot(const attention_problem *p, int64_t sequence) {
    return p->cu_seqlens[sequence] / QUERY_BLOCK + sequence;
}

/* One block of queries of one head. Keys are counted from the start of their sequence. */
typedef struct {
    const kernel_table *kernels;
    block_buffers buffers;
    orthic_dtype dtype;
    int64_t size, q_stride, kv_stride, out_stride;
    int64_t count, padded;                      /* queries, and that rounded up to whole groups */
    int64_t position;                           /* of the first query among the keys */
    int64_t first_key;                          /* the earliest that any of the queries sees */
    int64_t q_at, key_at, out_at, logsumexp_at; /* key_at is the offset of key 0 in k and v */
    float scale;
    bool leads_group; /* its head is the first to use its keys */
} query_block;

static inline query_block locate(const attention_problem *p, orthic_context *worker,
                                 attention_task task) {
    const int64_t start = p->cu_seqlens[task.sequence], length = length_of(p, task.sequence),
                  row = start + task.first, count = min_i64(QUERY_BLOCK, length - task.first),
                  keys = p->cache_lengths ? p->cache_lengths[task.sequence] : length,
                  key_row = p->cache_lengths ? task.sequence * p->cache_capacity : start,
                  position = keys - length + task.first;
    return (query_block){
        .kernels = kernels_of(worker),
        .buffers = lay_out(worker->scratch.data, p->head_size),
        .dtype = p->dtype,
        .size = p->head_size,
        .q_stride = p->q_stride,
        .kv_stride = p->kv_stride,
        .out_stride = p->heads * p->head_size,
        .count = count,
        .padded = round_up(count, QUERY_GROUP),
        .position = position,
        .first_key = p->window ? max_i64(0, position + 1 - p->window) : 0,
        .q_at = row * p->q_stride + task.head * p->head_size,
        .key_at = key_row * p->kv_stride + task.head / group_size(p) * p->head_size,
        .out_at = (row * p->heads + task.head) * p->head_size,
        .logsumexp_at = start * p->heads + task.head * length + task.first,
        .scale = 1 / sqrtf((float)p->head_size),
        .leads_group = task.head % group_size(p) == 0,
    };
}

/* Keys [key, key + keys), for the block's queries from `query` on. Keys before the block come up to
 * the next multiple of QUERY_BLOCK; those beside it come in groups, which skips most of the masked
 * half. The chunk after the last has no keys. */
typedef struct {
    int64_t key, keys, query;
} key_chunk;

static inline key_chunk chunk_at(const query_block *block, int64_t key) {
    if (key < block->position)
        return (key_chunk){.key = key,
                           .keys = min_i64(QUERY_BLOCK - key % QUERY_BLOCK, block->position - key)};
    const int64_t query = key - block->position;
    return (key_chunk){
        .key = key, .keys = min_i64(QUERY_GROUP, block->count - query), .query = query};
}

static inline key_chunk first_chunk(const query_block *block) {
    return chunk_at(block, block->first_key);
}

static inline key_chunk next_chunk(const query_block *block, key_chunk chunk) {
    return chunk_at(block, chunk.key + chunk.keys);
}

/* C = alpha A B, plus C if `accumulate`; straight on the tiles, since all is in cache. */
static inline void multiply(const query_block *block, block_product *product, float alpha,
                            bool accumulate) {
    const microkernel *kernel = &block->kernels->gemm->float32;
    product->b_panel = kernel->nr;
    product->epilogue = (epilogue){.alpha = alpha,
                                   .beta = 1,
                                   .addend = accumulate ? product->c : NULL,
                                   .addend_stride = product->c_stride};
    kernel->run(product);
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

static inline int64_t chunk_offset(const query_block *block, key_chunk chunk) {
    return block->key_at + chunk.key * block->kv_stride;
}

/* The chunk's rows of k or v. */
static inline matrix load_chunk(const query_block *block, key_chunk chunk, const void *all,
                                float *room) {
    return load_rows(block, all, chunk_offset(block, chunk), block->kv_stride, chunk.keys, room);
}

static inline void transpose_padded(const query_block *block, matrix rows, float *to) {
    if (block->count < block->padded)
        memset(to, 0, (size_t)block->size * QUERY_BLOCK * sizeof(float));
    block->kernels->transpose(rows.data, rows.row, block->count, block->size, to, QUERY_BLOCK);
}

/* to[key, query] = alpha * rows[key] . columns[:, query], for the chunk's rows of K or V. */
static inline void score_chunk(const query_block *block, key_chunk chunk, matrix rows,
                               const float *columns, float alpha, float *to) {
    block_product product = {.m = chunk.keys,
                             .n = block->padded - chunk.query,
                             .k = block->size,
                             .a = rows.data,
                             .a_row = rows.row,
                             .a_depth = 1,
                             .b = columns + chunk.query,
                             .b_depth = QUERY_BLOCK,
                             .c = to + chunk.query,
                             .c_stride = QUERY_BLOCK};
    multiply(block, &product, alpha, false);
}

/* to[query] += alpha * sum over the chunk of weights[key, query] * rows[key]. The first
 * chunk overwrites. */
static inline void gather_chunk(const query_block *block, key_chunk chunk, const float *weights,
                                matrix rows, float alpha, float *to, int64_t to_stride) {
    block_product product = {.m = block->count - chunk.query,
                             .n = block->size,
                             .k = chunk.keys,
                             .a = weights + chunk.query,
                             .a_row = 1,
                             .a_depth = QUERY_BLOCK,
                             .b = rows.data,
                             .b_depth = rows.row,
                             .c = to + chunk.query * to_stride,
                             .c_stride = to_stride};
    multiply(block, &product, alpha, chunk.key > block->first_key);
}
