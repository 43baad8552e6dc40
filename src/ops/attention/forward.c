#include "ops/attention/query_block.h"
#include "threads/parallel.h"

int64_t attention_worker_bytes(int64_t keys, int64_t head_size) {
    return (HEAD_BUFFERS * head_size + QUERY_BLOCK + keys) * QUERY_BLOCK * (int64_t)sizeof(float);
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

static void forward_block(void *argument, int64_t index, orthic_context *worker) {
    const attention_problem *p = argument;
    const attention_task task = attention_forward_task(p, index);
    if (task.first >= length_of(p, task.sequence))
        return;
    const query_block block = locate(p, worker, task);
    const int64_t before = block.position - block.first_key; /* keys before the block's own */
    const block_buffers *buffers = &block.buffers;
    const bool is_bf16 = p->dtype == ORTHIC_BFLOAT16;
    const int64_t stride = is_bf16 ? block.size : block.out_stride;
    float *scores = buffers->scores,
          *sums = is_bf16 ? buffers->out : (float *)p->out + block.out_at;
    float max[QUERY_BLOCK], sum[QUERY_BLOCK];

    transpose_padded(&block, load_queries(&block, p->q), buffers->q_transposed);
    for (key_chunk c = first_chunk(&block); c.keys > 0; c = next_chunk(&block, c))
        score_chunk(&block, c, load_chunk(&block, c, p->k, buffers->k), buffers->q_transposed,
                    block.scale, scores + (c.key - block.first_key) * QUERY_BLOCK);
    for (int64_t i = 0; i < block.count; i += QUERY_GROUP)
        block.kernels->causal_softmax(scores + i, before + min_i64(block.count, i + QUERY_GROUP),
                                      before + i + 1, p->window, max + i, sum + i);
    for (key_chunk c = first_chunk(&block); c.keys > 0; c = next_chunk(&block, c))
        gather_chunk(&block, c, scores + (c.key - block.first_key) * QUERY_BLOCK,
                     load_chunk(&block, c, p->v, buffers->v), 1, sums, stride);
    for (int64_t i = 0; i < block.count; i++) {
        float *row = sums + i * stride;
        block.kernels->scale(row, 1 / sum[i], row, block.size);
        if (is_bf16)
            block.kernels->to_half(p->dtype, row,
                                   (uint16_t *)p->out + block.out_at + i * block.out_stride,
                                   block.size);
        p->logsumexp[block.logsumexp_at + i] = max[i] + logf(sum[i]);
    }
}

void attention_forward(orthic_context *context, const attention_problem *problem) {
    attention_problem p = *problem;
    parallel_for(context, attention_forward_task_count(&p), forward_block, &p);
}
