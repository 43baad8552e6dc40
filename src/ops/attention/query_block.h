/* A block of queries, which is a task of either pass, and the chunks of keys that it sees. */
#pragma once

#include <math.h>

#include "base/memory.h"
#include "matmul/packed.h"
#include "ops/attention/attention.h"

enum { SOFTMAX_KEYS = 4 * QUERY_BLOCK }; /* between two corrections of the online softmax */

/* The block's rows of q or of dout, in each form that a product reads. */
typedef struct {
    matrix rows;                                 /* float32 */
    float *transposed;                           /* [head_size, QUERY_BLOCK] */
    packed_block packed_rows, packed_transposed; /* if the block rounds */
} query_operand;

typedef struct {
    float *q, *out, *k, *v; /* [QUERY_BLOCK, head_size]: float32 copies of rows of bfloat16 */
    query_operand queries, douts;
    float *dp;     /* [QUERY_BLOCK keys, QUERY_BLOCK] */
    float *scores; /* [SOFTMAX_KEYS + QUERY_BLOCK keys, QUERY_BLOCK] */
    float *packed_left, *left_scales;
    packed_block packed_chunk; /* of k or v */
} block_buffers;

/* For a head's QUERY_BLOCK rows in 16 bits, whichever side is summed over. */
static inline packed_block lay_out_packed(arena *memory, int64_t head_size) {
    const int64_t side = round_up(head_size, QUERY_BLOCK);
    packed_block block = {.panels = arena_floats(memory, side, QUERY_BLOCK / 2)};
    block.scales = arena_floats(memory, side, 1);
    return block;
}

static inline block_buffers lay_out(arena *memory, int64_t head_size, bool rounds) {
    block_buffers b = {0};
    float **heads[] = {&b.q, &b.out, &b.k, &b.v, &b.queries.transposed, &b.douts.transposed};
    for (int i = 0; i < COUNT_OF(heads); i++)
        *heads[i] = arena_floats(memory, QUERY_BLOCK, head_size);
    b.dp = arena_floats(memory, QUERY_BLOCK, QUERY_BLOCK);
    b.scores = arena_floats(memory, SOFTMAX_KEYS + QUERY_BLOCK, QUERY_BLOCK);
    if (!rounds)
        return b;
    packed_block *packed[] = {&b.queries.packed_rows, &b.queries.packed_transposed,
                              &b.douts.packed_rows, &b.douts.packed_transposed, &b.packed_chunk};
    for (int i = 0; i < COUNT_OF(packed); i++)
        *packed[i] = lay_out_packed(memory, head_size);
    b.left_scales = arena_floats(memory, QUERY_BLOCK + TILE_ROWS, 1);
    b.packed_left = arena_floats(memory, QUERY_BLOCK + TILE_ROWS, PACKED_A_STRIDE);
    return b;
}

static inline int64_t length_of(const attention_problem *p, int64_t sequence) {
    return p->cu_seqlens[sequence + 1] - p->cu_seqlens[sequence];
}

static inline int64_t prefix_length(const attention_problem *p, int64_t sequence) {
    return p->prefixes && p->prefixes[sequence] != NO_PREFIX ? length_of(p, p->prefixes[sequence])
                                                             : 0;
}

static inline int64_t group_size(const attention_problem *p) { return p->heads / p->kv_heads; }

/* Numbers the blocks of all sequences without a table: a sequence's blocks take the slots from this
 * one on, and leave at most one unused before the next sequence's. */
static inline int64_t first_slot(const attention_problem *p, int64_t sequence) {
    return p->cu_seqlens[sequence] / QUERY_BLOCK + sequence;
}

/* Whether any row of the task's block of out is needed. */
static inline bool is_needed(const attention_problem *p, attention_task task) {
    const int64_t row = p->cu_seqlens[task.sequence] + task.first,
                  end = min_i64(row + QUERY_BLOCK, p->cu_seqlens[task.sequence + 1]);
    if (row < p->first_query || row >= end)
        return false;
    if (!p->queries)
        return true;
    int64_t earlier = 0; /* becomes the number of queries before the block */
    for (int64_t most = p->query_count; earlier < most;) {
        const int64_t middle = (earlier + most) / 2;
        if (p->queries[middle] < row)
            earlier = middle + 1;
        else
            most = middle;
    }
    return earlier < p->query_count && p->queries[earlier] < end;
}

/* One block of queries of one head. Keys are numbered so that the sequence's own start at a
 * multiple of QUERY_BLOCK, and those of its prefix end there. */
typedef struct {
    const kernel_table *kernels;
    const microkernel *rounding; /* NULL, or of the products with keys before the block */
    block_buffers buffers;
    orthic_dtype dtype;
    int64_t size, q_stride, kv_stride, out_stride;
    int64_t count, padded;       /* queries, and that rounded up to whole groups */
    int64_t position;            /* of the first query among the keys */
    int64_t first_key;           /* the earliest that any of the queries sees */
    int64_t prefix_key, own_key; /* the first of each kind; 0 without a prefix */
    int64_t prefix_at, key_at;   /* their offsets in k and v */
    int64_t q_at, out_at, logsumexp_at;
    float scale;
    bool leads_group; /* its head is the first to use its keys */
} query_block;

static inline query_block locate(const attention_problem *p, orthic_context *worker,
                                 attention_task task) {
    const int64_t start = p->cu_seqlens[task.sequence], length = length_of(p, task.sequence),
                  row = start + task.first, count = min_i64(QUERY_BLOCK, length - task.first),
                  prefix = prefix_length(p, task.sequence), own_key = round_up(prefix, QUERY_BLOCK),
                  prefix_row = prefix ? p->cu_seqlens[p->prefixes[task.sequence]] : 0,
                  position = own_key + task.first,
                  kv_column = task.head / group_size(p) * p->head_size;
    const microkernel *kernel = microkernel_of(worker, p->arithmetic);
    const bool rounds = kernel->format != FORMAT_FLOAT32 && count == QUERY_BLOCK && position > 0;
    return (query_block){
        .kernels = kernels_of(worker),
        .rounding = rounds ? kernel : NULL,
        .buffers = lay_out(&(arena){.base = worker->scratch.data}, p->head_size, rounds),
        .dtype = p->dtype,
        .size = p->head_size,
        .q_stride = p->q_stride,
        .kv_stride = p->kv_stride,
        .out_stride = p->heads * p->head_size,
        .count = count,
        .padded = round_up(count, QUERY_GROUP),
        .position = position,
        .first_key = max_i64(own_key - prefix, p->window ? position + 1 - p->window : 0),
        .prefix_key = own_key - prefix,
        .own_key = own_key,
        .prefix_at = prefix_row * p->kv_stride + kv_column,
        .q_at = row * p->q_stride + task.head * p->head_size,
        .key_at = start * p->kv_stride + kv_column,
        .out_at = (row * p->heads + task.head) * p->head_size,
        .logsumexp_at = start * p->heads + task.head * length + task.first,
        .scale = 1 / sqrtf((float)p->score_divisor),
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

static inline int64_t chunk_offset(const query_block *block, key_chunk chunk) {
    return chunk.key < block->own_key
               ? block->prefix_at + (chunk.key - block->prefix_key) * block->kv_stride
               : block->key_at + (chunk.key - block->own_key) * block->kv_stride;
}
