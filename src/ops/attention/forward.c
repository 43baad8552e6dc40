#include <float.h>

#include "ops/attention/products.h"
#include "threads/parallel.h"

int64_t attention_worker_bytes(int64_t head_size, bool may_round) {
    arena size = {0};
    lay_out(&size, head_size, may_round);
    return size.used;
}

int64_t attention_forward_task_count(const attention_problem *p) {
    return p->heads * first_slot(p, p->sequences);
}

/* By sequence, then by head, and then from the last block, which has the most keys. */
attention_task attention_forward_task(const attention_problem *p, int64_t index) {
    int64_t sequence = 0;
    for (int64_t end = p->sequences; end - sequence > 1;) {
        const int64_t middle = (sequence + end) / 2;
        if (p->heads * first_slot(p, middle) <= index)
            sequence = middle;
        else
            end = middle;
    }
    const int64_t slots = first_slot(p, sequence + 1) - first_slot(p, sequence),
                  place = index - p->heads * first_slot(p, sequence);
    return (attention_task){.sequence = sequence,
                            .head = place / slots,
                            .first = (slots - 1 - place % slots) * QUERY_BLOCK};
}

/* The online softmax: weights are exp(score - max) with the max so far, and what earlier keys gave
 * is corrected when that rises. */
typedef struct {
    float max[QUERY_BLOCK], sum[QUERY_BLOCK];
    matrix weighted; /* [queries, head_size]: the sums of weights times values */
} running_softmax;

/* Adds the keys [first, end). The block's own keys come all together. */
static void attend(const attention_problem *p, const query_block *block, int64_t first, int64_t end,
                   running_softmax *s) {
    const block_buffers *buffers = &block->buffers;
    const int64_t before = block->position - first;
    float *scores = buffers->scores, corrections[QUERY_BLOCK];
    for (key_chunk c = chunk_at(block, first); c.key < end; c = next_chunk(block, c))
        score_chunk(block, c, load_chunk(block, c, p->k, buffers->k), &buffers->queries,
                    block->scale, scores + (c.key - first) * QUERY_BLOCK);
    for (int64_t i = 0; i < block->count; i += QUERY_GROUP)
        block->kernels->causal_softmax(scores + i, min_i64(end - first, before + i + QUERY_GROUP),
                                       before + i + 1, p->window, s->max + i, s->sum + i,
                                       corrections + i);
    for (int64_t i = 0; first > block->first_key && i < block->count; i++) {
        float *row = matrix_element(&s->weighted, i, 0);
        if (corrections[i] != 1)
            block->kernels->scale(row, corrections[i], row, block->size);
    }
    for (key_chunk c = chunk_at(block, first); c.key < end; c = next_chunk(block, c))
        gather_chunk(block, c, scores + (c.key - first) * QUERY_BLOCK,
                     load_chunk(block, c, p->v, buffers->v), 1, s->weighted);
}

static void forward_block(void *argument, int64_t index, orthic_context *worker) {
    const attention_problem *p = argument;
    const attention_task task = attention_forward_task(p, index);
    if (!is_needed(p, task))
        return;
    query_block block = locate(p, worker, task);
    const bool is_bf16 = p->dtype == ORTHIC_BFLOAT16;
    running_softmax s = {.weighted =
                             is_bf16 ? by_rows(block.buffers.out, block.size)
                                     : by_rows((float *)p->out + block.out_at, block.out_stride)};
    for (int i = 0; i < QUERY_BLOCK; i++)
        s.max[i] =
            -FLT_MAX; /* finite, since a window may hide all of the first keys from a query */

    prepare_operand(&block, load_queries(&block, p->q), false, &block.buffers.queries);
    for (int64_t first = block.first_key, end; first < block.position + block.count; first = end) {
        end = first - first % QUERY_BLOCK + SOFTMAX_KEYS;
        end = end < block.position ? end : block.position + block.count;
        attend(p, &block, first, end, &s);
    }
    for (int64_t i = 0; i < block.count; i++) {
        float *row = matrix_element(&s.weighted, i, 0);
        block.kernels->scale(row, 1 / s.sum[i], row, block.size);
        if (is_bf16)
            block.kernels->to_half(p->dtype, row,
                                   (uint16_t *)p->out + block.out_at + i * block.out_stride,
                                   block.size);
        p->logsumexp[block.logsumexp_at + i] = s.max[i] + logf(s.sum[i]);
    }
}

void attention_forward(orthic_context *context, const attention_problem *problem) {
    attention_problem p = *problem;
    parallel_for(context, attention_forward_task_count(&p), forward_block, &p);
}
