#include <stdatomic.h>

#include "ops/attention/products.h"
#include "threads/parallel.h"
#include "threads/spin.h"

/* The backward pass takes five products for each pair of a block of queries and a block of keys.
 * A block of dk and dv sums its terms in a fixed order: by head, and then by block of queries. In
 * the pipeline those are on different threads, so a ticket lock for each block of keys keeps that
 * order. Tasks start in order and wait only for earlier ones, so they cannot deadlock. */
typedef struct {
    _Alignas(CACHE_LINE) _Atomic int64_t serving;
} ticket_lock;

typedef struct {
    const attention_problem *problem;
    attention_gradients gradients;
    attention_pipeline pipeline;
    ticket_lock *locks; /* [slots, kv_heads]; NULL without the pipeline */
} backward_job;

int64_t attention_shared_bytes(int64_t rows, int64_t sequences, int64_t kv_heads) {
    const int64_t slots = rows / QUERY_BLOCK + sequences;
    arena size = {0};
    arena_take(&size, slots, sizeof(attention_task));
    arena_take(&size, size_mul(slots, kv_heads), sizeof(ticket_lock));
    return size.used;
}

static ticket_lock *lock_of(const backward_job *job, attention_task task, int64_t key) {
    const attention_problem *p = job->problem;
    const int64_t slot = first_slot(p, task.sequence) + key / QUERY_BLOCK;
    return &job->locks[slot * p->kv_heads + task.head / group_size(p)];
}

/* How many tasks add to the block of `key` before this one. */
static int64_t ticket_of(const attention_problem *p, attention_task task, int64_t key) {
    const int64_t own = key / QUERY_BLOCK, length = length_of(p, task.sequence),
                  last_key = (own + 1) * QUERY_BLOCK - 1,
                  end_query = p->window ? min_i64(length, size_add(last_key, p->window)) : length,
                  per_head = ceil_div(end_query, QUERY_BLOCK) - own;
    return task.head % group_size(p) * per_head + task.first / QUERY_BLOCK - own;
}

static void acquire_keys(const backward_job *job, attention_task task, key_chunk chunk) {
    ticket_lock *lock = lock_of(job, task, chunk.key);
    const int64_t ticket = ticket_of(job->problem, task, chunk.key);
    for (int64_t polls = 0; atomic_load_explicit(&lock->serving, memory_order_acquire) != ticket;
         polls++)
        spin_pause(polls);
}

/* Passes the lock on after the task's last chunk in a block of keys. */
static void release_keys(const backward_job *job, attention_task task, const query_block *block,
                         key_chunk chunk) {
    const key_chunk next = next_chunk(block, chunk);
    if (next.keys == 0 || next.key % QUERY_BLOCK == 0)
        atomic_fetch_add_explicit(&lock_of(job, task, chunk.key)->serving, 1, memory_order_release);
}

/* Overwrites the task's rows of dq, and adds its terms to dk and dv. */
static void backward_block(const backward_job *job, attention_task task, orthic_context *worker) {
    const attention_problem *p = job->problem;
    const attention_gradients *g = &job->gradients;
    query_block block = locate(p, worker, task);
    block_buffers *buffers = &block.buffers;
    const matrix q = load_queries(&block, p->q),
                 out = load_rows(&block, p->out, block.out_at, block.out_stride, block.count,
                                 buffers->out),
                 dout = by_rows(g->dout + block.out_at, block.out_stride);
    float logsumexp[QUERY_BLOCK] = {0}, delta[QUERY_BLOCK] = {0};

    prepare_operand(&block, q, true, &buffers->queries);
    prepare_operand(&block, dout, true, &buffers->douts);
    for (int64_t i = 0; i < block.count; i++) {
        logsumexp[i] = p->logsumexp[block.logsumexp_at + i];
        delta[i] =
            block.kernels->dot(matrix_element(&dout, i, 0), matrix_element(&out, i, 0), block.size);
    }
    for (key_chunk c = first_chunk(&block); c.keys > 0; c = next_chunk(&block, c)) {
        const matrix k = load_chunk(&block, c, p->k, buffers->k),
                     v = load_chunk(&block, c, p->v, buffers->v);
        score_chunk(&block, c, k, &buffers->queries, block.scale, buffers->scores);
        score_chunk(&block, c, v, &buffers->douts, 1, buffers->dp);
        for (int64_t i = c.query; i < block.count; i += QUERY_GROUP)
            block.kernels->causal_softmax_gradient(buffers->scores + i, buffers->dp + i, c.keys,
                                                   block.position + i + 1 - c.key, p->window,
                                                   logsumexp + i, delta + i);
        if (job->locks)
            acquire_keys(job, task, c);
        scatter_chunk(&block, c, buffers->scores, &buffers->douts, 1, g->dv);
        scatter_chunk(&block, c, buffers->dp, &buffers->queries, block.scale, g->dk);
        if (job->locks)
            release_keys(job, task, &block, c);
        gather_chunk(&block, c, buffers->dp, k, block.scale,
                     by_rows(g->dq + block.q_at, block.q_stride));
    }
}

/* All blocks of one sequence, in the heads that share one of k and v. */
static void backward_group(void *argument, int64_t index, orthic_context *worker) {
    const backward_job *job = argument;
    const attention_problem *p = job->problem;
    const int64_t sequence = index / p->kv_heads, first_head = index % p->kv_heads * group_size(p);
    for (int64_t head = first_head; head < first_head + group_size(p); head++)
        for (int64_t first = 0; first < length_of(p, sequence); first += QUERY_BLOCK)
            backward_block(
                job, (attention_task){.sequence = sequence, .head = head, .first = first}, worker);
}

attention_pipeline attention_plan_pipeline(const attention_problem *p, arena *memory) {
    attention_pipeline pipeline = {
        .order = arena_take(memory, first_slot(p, p->sequences), sizeof(attention_task))};
    for (int64_t sequence = 0; sequence < p->sequences; sequence++)
        if (length_of(p, sequence) > 0)
            pipeline.order[pipeline.blocks++] = (attention_task){.sequence = sequence};
    for (int64_t i = 0; i < pipeline.blocks; i++) { /* each block appends its successor */
        attention_task next = pipeline.order[i];
        next.first += QUERY_BLOCK;
        if (next.first < length_of(p, next.sequence))
            pipeline.order[pipeline.blocks++] = next;
    }
    pipeline.tasks = pipeline.blocks * p->heads;
    return pipeline;
}

/* Sequences and key-value heads vary fastest, so tasks that depend on each other are far apart. */
attention_task attention_pipeline_task(const attention_problem *p,
                                       const attention_pipeline *pipeline, int64_t index) {
    const int64_t kv_head = index % p->kv_heads, place = index / p->kv_heads;
    attention_task task = pipeline->order[place % pipeline->blocks];
    task.head = kv_head * group_size(p) + place / pipeline->blocks;
    return task;
}

static void backward_pipelined(void *argument, int64_t index, orthic_context *worker) {
    const backward_job *job = argument;
    backward_block(job, attention_pipeline_task(job->problem, &job->pipeline, index), worker);
}

/* Whether a task for each group of heads would keep the threads 90% busy. */
static bool groups_are_balanced(const attention_problem *p, int threads) {
    double total = 0, largest = 0;
    for (int64_t sequence = 0; sequence < p->sequences; sequence++) {
        const int64_t length = length_of(p, sequence);
        const double work =
            (double)length * (double)(p->window ? min_i64(length, p->window) : length);
        total += work * (double)p->kv_heads, largest = fmax(largest, work);
    }
    const double ideal = total / threads,
                 rounds = (double)ceil_div(p->sequences * p->kv_heads, threads);
    return threads == 1 || 0.9 * fmin(rounds * largest, ideal + largest) <= ideal;
}

/* Both splits add the same terms in the same order. A whole group keeps dk and dv in one cache. */
void attention_backward(orthic_context *context, const attention_problem *problem,
                        const attention_gradients *gradients) {
    backward_job job = {.problem = problem, .gradients = *gradients};
    if (groups_are_balanced(problem, context->threads)) {
        parallel_for(context, problem->sequences * problem->kv_heads, backward_group, &job);
        return;
    }
    arena memory = {.base = context->scratch.data};
    const int64_t locks = first_slot(problem, problem->sequences) * problem->kv_heads;
    job.pipeline = attention_plan_pipeline(problem, &memory);
    job.locks = arena_take(&memory, locks, sizeof *job.locks);
    for (int64_t i = 0; i < locks; i++)
        atomic_init(&job.locks[i].serving, 0);
    parallel_for_in_order(context, job.pipeline.tasks, backward_pipelined, &job);
}
