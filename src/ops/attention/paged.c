/* Every sum is cut at the same keys for all queries: at pages in the products, and at chunks in the
 * online softmax. Keys that a query cannot see get the weight 0, which changes no bit. */
#include "ops/attention/paged.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "matmul/problem.h"
#include "threads/parallel.h"

enum {
    BLOCK_QUERIES = 8 * TILE_ROWS,
    CHUNK_KEYS = 4 * PAGE_TOKENS,
    MOST_FETCHING_QUERIES = 2 * TILE_ROWS, /* with more, reading a page is a small part */
};

static int64_t tokens_per_block(int64_t group) { return max_i64(1, BLOCK_QUERIES / group); }

typedef struct {
    float *queries, *sums; /* [queries, head_size] */
    float *scores;         /* [queries, CHUNK_KEYS] */
    float *max, *total;    /* [queries]: of the online softmax */
    float *widened;        /* a page's keys or values */
} block_buffers;

static block_buffers buffers_in(float *scratch, int64_t group, int64_t head_size) {
    const int64_t queries = tokens_per_block(group) * group;
    block_buffers b = {.widened = scratch, .scores = scratch + PAGE_TOKENS * head_size};
    b.queries = b.scores + queries * CHUNK_KEYS, b.sums = b.queries + queries * head_size;
    b.max = b.sums + queries * head_size, b.total = b.max + queries;
    return b;
}

int64_t paged_attention_worker_bytes(int64_t group, int64_t head_size) {
    const int64_t queries = tokens_per_block(group) * group;
    return (PAGE_TOKENS * head_size + queries * (CHUNK_KEYS + 2 * head_size + 2)) *
           (int64_t)sizeof(float);
}

/* Some consecutive new tokens of a sequence, and the heads of q that share one key-value head. */
typedef struct {
    const paged_attention_problem *problem;
    const kernel_table *kernels;
    block_buffers buffers;
    void *const *pages;
    int64_t kv_head, group;
    int64_t row, position, tokens; /* the first two are its first token's */
} query_block;

static int64_t new_tokens(const paged_attention_problem *p, int64_t sequence) {
    return p->cu_seqlens[sequence + 1] - p->cu_seqlens[sequence];
}

static int64_t block_count(const paged_attention_problem *p, int64_t sequence) {
    return ceil_div(new_tokens(p, sequence), tokens_per_block(p->heads / p->kv_heads));
}

/* Of all the sequence's new tokens. */
static query_block whole_block(const paged_attention_problem *p, int64_t sequence, int64_t kv_head,
                               orthic_context *worker) {
    const int64_t group = p->heads / p->kv_heads, tokens = new_tokens(p, sequence);
    return (query_block){.problem = p,
                         .kernels = kernels_of(worker),
                         .buffers = buffers_in(worker->scratch.data, group, p->head_size),
                         .pages = p->cached[sequence].pages,
                         .kv_head = kv_head,
                         .group = group,
                         .row = p->cu_seqlens[sequence],
                         .position = p->cached[sequence].length - tokens,
                         .tokens = tokens};
}

typedef enum { KEYS, VALUES } page_part;

/* In the page that holds that position. */
static void *part_of_page(const query_block *b, int64_t position, page_part part) {
    const paged_attention_problem *p = b->problem;
    return element_at(b->pages[position / PAGE_TOKENS], p->dtype,
                      ((p->layer * p->kv_heads + b->kv_head) * 2 + part) * PAGE_TOKENS *
                          p->head_size);
}

static void store_tokens(const query_block *b) {
    const paged_attention_problem *p = b->problem;
    const int64_t size = p->head_size;
    for (int64_t i = 0; i < b->tokens; i++) {
        const int64_t position = b->position + i, place = position % PAGE_TOKENS,
                      from = (b->row + i) * p->stride + b->kv_head * size;
        void *keys = part_of_page(b, position, KEYS),
             *values = element_at(part_of_page(b, position, VALUES), p->dtype, place * size);
        if (p->dtype == ORTHIC_FLOAT32) {
            memcpy(values, p->v + from, (size_t)size * sizeof(float));
            for (int64_t j = 0; j < size; j++)
                ((float *)keys)[j * PAGE_TOKENS + place] = p->k[from + j];
            continue;
        }
        uint16_t *key = (uint16_t *)b->buffers.widened;
        b->kernels->to_half(p->dtype, p->v + from, values, size);
        b->kernels->to_half(p->dtype, p->k + from, key, size);
        for (int64_t j = 0; j < size; j++)
            ((uint16_t *)keys)[j * PAGE_TOKENS + place] = key[j];
    }
}

static int64_t first_visible(const query_block *b, int64_t token) {
    return b->problem->window ? max_i64(0, b->position + token + 1 - b->problem->window) : 0;
}

/* The scores for the keys [key, key + count) of one page, or the sums of its values. It fetches the
 * part of a page at `next` meanwhile, unless that is NULL. */
static void multiply_page(const query_block *b, page_part part, int64_t key, int64_t count,
                          const void *next) {
    const paged_attention_problem *p = b->problem;
    const microkernel *kernel = &b->kernels->gemm->float32;
    const int64_t size = p->head_size, queries = b->tokens * b->group;
    float *scores = b->buffers.scores + key % CHUNK_KEYS;
    block_product product = {
        .m = queries, .b = part_of_page(b, key, part), .a_depth = 1, .b_panel = kernel->nr};
    if (p->dtype != ORTHIC_FLOAT32) {
        b->kernels->from_half(p->dtype, product.b, b->buffers.widened,
                              (part == KEYS ? PAGE_TOKENS : count) * size);
        product.b = b->buffers.widened;
    }
    if (part == KEYS) {
        product.n = count, product.k = size, product.b_depth = PAGE_TOKENS;
        product.a = b->buffers.queries, product.a_row = size;
        product.c = scores, product.c_stride = CHUNK_KEYS, product.epilogue = overwrite();
    } else {
        product.n = size, product.k = count, product.b_depth = size;
        product.a = scores, product.a_row = CHUNK_KEYS;
        product.c = b->buffers.sums, product.c_stride = size;
        product.epilogue = add_to(b->buffers.sums, size);
    }
    if (next && queries <= MOST_FETCHING_QUERIES)
        product.next = (float_range){.start = next,
                                     .count = PAGE_TOKENS * size * dtype_bytes(p->dtype) /
                                              (int64_t)sizeof(float)};
    kernel->run(&product);
}

/* Turns a query's scores for the keys [first, end) of a chunk into weights. */
static void weigh_keys(const query_block *b, int64_t query, int64_t first, int64_t end) {
    const int64_t token = query / b->group, size = b->problem->head_size,
                  from = min_i64(end, max_i64(first, first_visible(b, token))),
                  to = max_i64(from, min_i64(end, b->position + token + 1));
    float *row = b->buffers.scores + query * CHUNK_KEYS + first % CHUNK_KEYS,
          *seen = row + (from - first), *max = &b->buffers.max[query],
          *total = &b->buffers.total[query], *sums = b->buffers.sums + query * size;
    memset(row, 0, (size_t)(from - first) * sizeof *row);
    memset(seen + (to - from), 0, (size_t)(end - to) * sizeof *row);
    if (from == to)
        return;
    const float highest = b->kernels->maximum(seen, to - from);
    if (highest > *max && *total > 0) {
        const float correction = expf(*max - highest);
        b->kernels->scale(sums, correction, sums, size);
        *total *= correction;
    }
    *max = highest > *max ? highest : *max;
    *total += (float)b->kernels->exponentiate(seen, to - from, *max, 1);
}

/* `first` starts a page, and `end` ends the chunk or the block's keys. */
static void attend_to_chunk(const query_block *b, int64_t first, int64_t end) {
    const bool has_more = end < b->position + b->tokens;
    for (int64_t key = first; key < end; key += PAGE_TOKENS)
        multiply_page(b, KEYS, key, min_i64(PAGE_TOKENS, end - key),
                      key + PAGE_TOKENS < end ? part_of_page(b, key + PAGE_TOKENS, KEYS)
                                              : part_of_page(b, first, VALUES));
    for (int64_t query = 0; query < b->tokens * b->group; query++)
        weigh_keys(b, query, first, end);
    for (int64_t key = first; key < end; key += PAGE_TOKENS)
        multiply_page(b, VALUES, key, min_i64(PAGE_TOKENS, end - key),
                      key + PAGE_TOKENS < end ? part_of_page(b, key + PAGE_TOKENS, VALUES)
                      : has_more              ? part_of_page(b, end, KEYS)
                                              : NULL);
}

static void attend(const query_block *b) {
    const paged_attention_problem *p = b->problem;
    const int64_t size = p->head_size, width = b->group * size, queries = b->tokens * b->group,
                  keys = b->position + b->tokens;
    for (int64_t i = 0; i < b->tokens; i++)
        b->kernels->scale(b->buffers.queries + i * width, 1 / sqrtf((float)p->score_divisor),
                          p->q + (b->row + i) * p->stride + b->kv_head * width, width);
    memset(b->buffers.sums, 0, (size_t)(queries * size) * sizeof(float));
    for (int64_t query = 0; query < queries; query++)
        b->buffers.max[query] = -FLT_MAX, b->buffers.total[query] = 0;
    for (int64_t first = first_visible(b, 0) / PAGE_TOKENS * PAGE_TOKENS, end; first < keys;
         first = end) {
        end = min_i64(keys, first - first % CHUNK_KEYS + CHUNK_KEYS);
        attend_to_chunk(b, first, end);
    }
    for (int64_t query = 0; query < queries; query++) {
        const int64_t head = b->kv_head * b->group + query % b->group;
        b->kernels->scale(p->out + ((b->row + query / b->group) * p->heads + head) * size,
                          1 / b->buffers.total[query], b->buffers.sums + query * size, size);
    }
}

/* A sequence of one block stores its own keys and values, which saves a parallel region. */
static void store_long_sequence(void *argument, int64_t task, orthic_context *worker) {
    const paged_attention_problem *p = argument;
    if (block_count(p, task / p->kv_heads) <= 1)
        return;
    const query_block block = whole_block(p, task / p->kv_heads, task % p->kv_heads, worker);
    store_tokens(&block);
}

/* By sequence, then by head, and then from the last block, which has the most keys. */
static void run_block(void *argument, int64_t task, orthic_context *worker) {
    const paged_attention_problem *p = argument;
    int64_t sequence = 0, blocks;
    for (; task >= (blocks = block_count(p, sequence)) * p->kv_heads; sequence++)
        task -= blocks * p->kv_heads;
    query_block block = whole_block(p, sequence, task / blocks, worker);
    if (blocks == 1)
        store_tokens(&block);
    const int64_t most = tokens_per_block(block.group), first = (blocks - 1 - task % blocks) * most;
    block.row += first, block.position += first, block.tokens = min_i64(most, block.tokens - first);
    attend(&block);
}

void paged_attention(orthic_context *context, const paged_attention_problem *problem) {
    paged_attention_problem p = *problem;
    int64_t blocks = 0, most = 0;
    for (int64_t sequence = 0; sequence < p.sequences; sequence++)
        blocks += block_count(&p, sequence), most = max_i64(most, block_count(&p, sequence));
    if (most > 1)
        parallel_for(context, p.sequences * p.kv_heads, store_long_sequence, &p);
    parallel_for(context, blocks * p.kv_heads, run_block, &p);
}
