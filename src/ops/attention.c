/* Scores are kept transposed, [key, query]. Then K and V are read in place in every product, and
 * only a block of queries (and of dout) is ever transposed. */
#include "ops/attention.h"

#include <math.h>
#include <string.h>

#include "matmul/matmul.h"
#include "threads/parallel.h"

typedef struct {
    float *q_transposed, *dout_transposed; /* [head_size, QUERY_BLOCK] */
    float *dp;                             /* [QUERY_BLOCK keys, QUERY_BLOCK] */
    float *scores;                         /* [keys, QUERY_BLOCK] */
} block_buffers;

static block_buffers lay_out(float *scratch, int64_t head_size) {
    float *dp = scratch + 2 * head_size * QUERY_BLOCK;
    return (block_buffers){scratch, scratch + head_size * QUERY_BLOCK, dp,
                           dp + (int64_t)QUERY_BLOCK * QUERY_BLOCK};
}

int64_t attention_scratch_bytes(int64_t keys, int64_t head_size) {
    return (2 * head_size + QUERY_BLOCK + keys) * QUERY_BLOCK * (int64_t)sizeof(float);
}

/* One block of queries of one head. */
typedef struct {
    const kernel_table *kernels;
    block_buffers buffers;
    int64_t size, stride, out_stride; /* the head's size; the strides of qkv and of out */
    int64_t count, padded;            /* queries, and that rounded up to whole groups */
    int64_t position;                 /* of the first query among the keys */
    int64_t q_at, key_at, out_at,
        sum_at; /* offsets into q, into k and v, into out, into logsumexp */
    float scale;
    bool leads_group; /* its head is the first to use its keys */
} query_block;

static query_block locate(const attention_problem *p, orthic_context *worker, int64_t sequence_head,
                          int64_t first) {
    int64_t sequence = sequence_head / p->heads, head = sequence_head % p->heads,
            column = head * p->head_size;
    int64_t row = sequence * p->queries + first, count = min_i64(QUERY_BLOCK, p->queries - first);
    return (query_block){
        .kernels = kernels_of(worker),
        .buffers = lay_out(worker->scratch.data, p->head_size),
        .size = p->head_size,
        .stride = p->qkv_stride,
        .out_stride = p->heads * p->head_size,
        .count = count,
        .padded = round_up(count, QUERY_GROUP),
        .position = p->keys - p->queries + first,
        .q_at = row * p->qkv_stride + column,
        .key_at = sequence * p->keys * p->qkv_stride + head / p->group * p->head_size,
        .out_at = row * p->heads * p->head_size + column,
        .sum_at = sequence_head * p->queries + first,
        .scale = 1 / sqrtf((float)p->head_size),
        .leads_group = head % p->group == 0,
    };
}

/* Keys [key, key + keys), which the block's queries from `query` on can see. Keys before the block
 * come QUERY_BLOCK at a time; those beside it come in groups, which skips most of the masked half.
 */
typedef struct {
    int64_t key, keys, query;
} key_chunk;

static key_chunk chunk_at(const query_block *block, int64_t key) {
    if (key < block->position)
        return (key_chunk){key, min_i64(QUERY_BLOCK, block->position - key), 0};
    int64_t query = key - block->position;
    return (key_chunk){key, min_i64(QUERY_GROUP, block->count - query), query};
}

/* c[m, n] = alpha a b, plus c if `accumulate`; straight on the tiles, since all is in cache. */
static void multiply(const query_block *block, int64_t m, int64_t n, int64_t k, operand a,
                     operand b, float *c, int64_t c_stride, float alpha, bool accumulate) {
    block->kernels->multiply(&(block_product){
        .m = m,
        .n = n,
        .k = k,
        .a = a.data,
        .a_row = a.row,
        .a_depth = a.col,
        .b = b.data,
        .b_panel = block->kernels->tile_cols,
        .b_depth = b.row,
        .c = c,
        .c_stride = c_stride,
        .epilogue =
            {.alpha = alpha, .beta = 1, .addend = accumulate ? c : NULL, .addend_stride = c_stride},
    });
}

static void transpose_padded(const query_block *block, const float *rows, int64_t stride,
                             float *to) {
    if (block->count < block->padded)
        memset(to, 0, (size_t)block->size * QUERY_BLOCK * sizeof(float));
    block->kernels->transpose(rows, stride, block->count, block->size, to, QUERY_BLOCK);
}

/* to[key - chunk.key, query] = alpha * rows[key] . columns[:, query], for rows of K or V. */
static void score_chunk(const query_block *block, key_chunk chunk, const float *rows,
                        const float *columns, float alpha, float *to) {
    multiply(block, chunk.keys, block->padded - chunk.query, block->size,
             by_rows(rows + block->key_at + chunk.key * block->stride, block->stride),
             by_rows(columns + chunk.query, QUERY_BLOCK), to + chunk.query, QUERY_BLOCK, alpha,
             false);
}

/* to[query] (+)= alpha * sum over the chunk of weights[key - chunk.key, query] * rows[key]. */
static void gather_chunk(const query_block *block, key_chunk chunk, const float *weights,
                         const float *rows, float alpha, float *to, int64_t to_stride) {
    multiply(block, block->count - chunk.query, block->size, chunk.keys,
             transposed(by_rows(weights + chunk.query, QUERY_BLOCK)),
             by_rows(rows + block->key_at + chunk.key * block->stride, block->stride),
             to + chunk.query * to_stride, to_stride, alpha, chunk.key > 0);
}

/* to[key] (+)= alpha * sum over the queries of weights[key - chunk.key, query] * rows[query]. A key
 * meets its own block of queries first. */
static void scatter_chunk(const query_block *block, key_chunk chunk, const float *weights,
                          operand rows, float alpha, float *to) {
    multiply(block, chunk.keys, block->size, block->count - chunk.query,
             by_rows(weights + chunk.query, QUERY_BLOCK),
             by_rows(rows.data + chunk.query * rows.row, rows.row),
             to + block->key_at + chunk.key * block->stride, block->stride, alpha,
             chunk.key < block->position || !block->leads_group);
}

static void forward_task(void *argument, int64_t task, orthic_context *worker) {
    const attention_problem *p = argument;
    const int64_t blocks = ceil_div(p->queries, QUERY_BLOCK); /* the longest first */
    const query_block block =
        locate(p, worker, task / blocks, (blocks - 1 - task % blocks) * QUERY_BLOCK);
    const int64_t end = block.position + block.count;
    float *scores = block.buffers.scores, *out = p->out + block.out_at;
    float max[QUERY_BLOCK], sum[QUERY_BLOCK];

    transpose_padded(&block, p->q + block.q_at, block.stride, block.buffers.q_transposed);
    for (key_chunk c = chunk_at(&block, 0); c.key < end; c = chunk_at(&block, c.key + c.keys))
        score_chunk(&block, c, p->k, block.buffers.q_transposed, block.scale,
                    scores + c.key * QUERY_BLOCK);
    for (int64_t i = 0; i < block.count; i += QUERY_GROUP)
        block.kernels->causal_softmax(scores + i, min_i64(end, block.position + i + QUERY_GROUP),
                                      block.position + i + 1, max + i, sum + i);
    for (key_chunk c = chunk_at(&block, 0); c.key < end; c = chunk_at(&block, c.key + c.keys))
        gather_chunk(&block, c, scores + c.key * QUERY_BLOCK, p->v, 1, out, block.out_stride);
    for (int64_t i = 0; i < block.count; i++) {
        float *row = out + i * block.out_stride;
        block.kernels->scale(row, 1 / sum[i], row, block.size);
        p->logsumexp[block.sum_at + i] = max[i] + logf(sum[i]);
    }
}

void attention_forward(orthic_context *context, const attention_problem *problem) {
    attention_problem p = *problem;
    parallel_for(context, p.batch * p.heads * ceil_div(p.queries, QUERY_BLOCK), forward_task, &p);
}

typedef struct {
    const attention_problem *problem;
    attention_gradients gradients;
} backward_job;

/* The part of the gradients that comes from one block of queries and keys [first_key, end_key). */
static void backward_block(const backward_job *job, const query_block *block, int64_t first_key,
                           int64_t end_key, bool want_dq, bool want_dkv) {
    const attention_problem *p = job->problem;
    const attention_gradients *g = &job->gradients;
    const block_buffers *buffers = &block->buffers;
    const operand q = by_rows(p->q + block->q_at, block->stride),
                  dout = by_rows(g->dout + block->out_at, block->out_stride);
    float logsumexp[QUERY_BLOCK] = {0}, delta[QUERY_BLOCK] = {0};

    transpose_padded(block, q.data, q.row, buffers->q_transposed);
    transpose_padded(block, dout.data, dout.row, buffers->dout_transposed);
    for (int64_t i = 0; i < block->count; i++) {
        logsumexp[i] = p->logsumexp[block->sum_at + i];
        delta[i] = block->kernels->dot(dout.data + i * dout.row,
                                       p->out + block->out_at + i * dout.row, block->size);
    }
    end_key = min_i64(end_key, block->position + block->count);
    for (key_chunk c = chunk_at(block, first_key); c.key < end_key;
         c = chunk_at(block, c.key + c.keys)) {
        score_chunk(block, c, p->k, buffers->q_transposed, block->scale, buffers->scores);
        score_chunk(block, c, p->v, buffers->dout_transposed, 1, buffers->dp);
        for (int64_t i = c.query; i < block->count; i += QUERY_GROUP)
            block->kernels->causal_softmax_gradient(buffers->scores + i, buffers->dp + i, c.keys,
                                                    block->position + i + 1 - c.key, logsumexp + i,
                                                    delta + i);
        if (want_dkv) {
            scatter_chunk(block, c, buffers->scores, dout, 1, g->dv);
            scatter_chunk(block, c, buffers->dp, q, block->scale, g->dk);
        }
        if (want_dq)
            gather_chunk(block, c, buffers->dp, p->k, block->scale, g->dq + block->q_at,
                         block->stride);
    }
}

static void backward_group_task(void *argument, int64_t task, orthic_context *worker) {
    const backward_job *job = argument;
    const attention_problem *p = job->problem;
    for (int64_t head = task * p->group; head < (task + 1) * p->group; head++)
        for (int64_t first = 0; first < p->queries; first += QUERY_BLOCK) {
            query_block block = locate(p, worker, head, first);
            backward_block(job, &block, 0, INT64_MAX, true, true);
        }
}

/* dq, dk and dv of one block of tokens, in one group of heads. */
static void backward_tokens_task(void *argument, int64_t task, orthic_context *worker) {
    const backward_job *job = argument;
    const attention_problem *p = job->problem;
    const int64_t blocks = ceil_div(p->queries, QUERY_BLOCK), own = task % blocks * QUERY_BLOCK,
                  first_head = task / blocks * p->group;
    for (int64_t head = first_head; head < first_head + p->group; head++)
        for (int64_t first = own; first < p->queries; first += QUERY_BLOCK) {
            query_block block = locate(p, worker, head, first);
            if (first == own && own > 0)
                backward_block(job, &block, 0, own, true, false);
            backward_block(job, &block, own, own + QUERY_BLOCK, first == own, true);
        }
}

/* A task per group of heads takes five products per pair of blocks. With too few groups for the
 * threads, a task per block of tokens takes seven. Both add the same terms in the same order. */
void attention_backward(orthic_context *context, const attention_problem *problem,
                        const attention_gradients *gradients) {
    backward_job job = {problem, *gradients};
    int64_t groups = problem->batch * problem->heads / problem->group,
            blocks = ceil_div(problem->queries, QUERY_BLOCK);
    if (5 * round_up(groups, context->threads) <= 8 * groups)
        parallel_for(context, groups, backward_group_task, &job);
    else
        parallel_for(context, groups * blocks, backward_tokens_task, &job);
}
