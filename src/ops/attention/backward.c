#include <stdatomic.h>

#include "ops/attention/products.h"
#include "threads/parallel.h"
#include "threads/spin.h"

/* The backward pass takes five products for each pair of a block of queries and a block of keys.
 * A block of dk and dv sums its terms in a fixed order: by head, and then by block of queries. In
 * the pipeline those are on different threads, so a ticket lock for each block of keys keeps that
 * order. Tasks start in order and wait only for earlier ones, so they cannot deadlock.
 *
 * Each sequence sums its terms for a prefix's keys apart, under one more lock. They are added up in
 * the order of the sequences at the end. */
typedef struct {
    _Alignas(CACHE_LINE) _Atomic int64_t serving;
} ticket_lock;

typedef struct {
    const attention_problem *problem;
    attention_gradients gradients;
    attention_pipeline pipeline;
    ticket_lock *locks;        /* [slots, kv_heads]; NULL without the pipeline */
    ticket_lock *prefix_locks; /* [sequences, kv_heads]; likewise */
    int64_t *term_rows;        /* [sequences], with prefixes: where each starts in prefix_terms */
} backward_job;

int64_t attention_shared_bytes(int64_t rows, int64_t sequences, int64_t kv_heads) {
    const int64_t slots = rows / QUERY_BLOCK + sequences;
    arena size = {0};
    arena_take(&size, sequences, sizeof(int64_t));
    arena_take(&size, slots, sizeof(attention_task));
    arena_take(&size, size_mul(slots + sequences, kv_heads), sizeof(ticket_lock));
    return size.used;
}

/* Here and in the next, `key` counts from the sequence's own first one. */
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

static void acquire(ticket_lock *lock, int64_t ticket) {
    for (int64_t polls = 0; atomic_load_explicit(&lock->serving, memory_order_acquire) != ticket;
         polls++)
        spin_pause(polls);
}

static void release(ticket_lock *lock) {
    atomic_fetch_add_explicit(&lock->serving, 1, memory_order_release);
}

/* A task's block, and what its softmax's gradient needs of each query. */
typedef struct {
    query_block block;
    bool is_needed; /* otherwise its terms are zeros, and it only passes the locks on */
    float logsumexp[QUERY_BLOCK], delta[QUERY_BLOCK];
} backward_task;

/* Leaves the chunk's weights in `scores` and their gradients in `dp`, and adds its term to dq. */
static void differentiate_chunk(const backward_job *job, const backward_task *t, key_chunk c) {
    const attention_problem *p = job->problem;
    const query_block *block = &t->block;
    const block_buffers *buffers = &block->buffers;
    const matrix k = load_chunk(block, c, p->k, buffers->k),
                 v = load_chunk(block, c, p->v, buffers->v);
    score_chunk(block, c, k, &buffers->queries, block->scale, buffers->scores);
    score_chunk(block, c, v, &buffers->douts, 1, buffers->dp);
    for (int64_t i = c.query; i < block->count; i += QUERY_GROUP)
        block->kernels->causal_softmax_gradient(buffers->scores + i, buffers->dp + i, c.keys,
                                                block->position + i + 1 - c.key, p->window,
                                                t->logsumexp + i, t->delta + i);
    gather_chunk(block, c, buffers->dp, k, block->scale,
                 by_rows(job->gradients.dq + block->q_at, block->q_stride));
}

/* After that. Both matrices start at the chunk. */
static void add_to_keys(const query_block *block, key_chunk c, matrix dk, matrix dv) {
    const block_buffers *buffers = &block->buffers;
    scatter_chunk(block, c, buffers->scores, &buffers->douts, 1, dv);
    scatter_chunk(block, c, buffers->dp, &buffers->queries, block->scale, dk);
}

/* A sequence's terms for one key-value head: [its prefix's rows, dk and dv side by side]. */
static matrix prefix_terms_of(const backward_job *job, int64_t sequence, int64_t kv_head) {
    const attention_problem *p = job->problem;
    const int64_t row =
        job->term_rows[sequence] * p->kv_heads + kv_head * prefix_length(p, sequence);
    return by_rows(job->gradients.prefix_terms + row * 2 * p->head_size, 2 * p->head_size);
}

/* Returns the first chunk of the sequence's own keys. */
static key_chunk backward_prefix(const backward_job *job, attention_task task,
                                 const backward_task *t) {
    const attention_problem *p = job->problem;
    const query_block *block = &t->block;
    const int64_t kv_head = task.head / group_size(p),
                  blocks = ceil_div(length_of(p, task.sequence), QUERY_BLOCK),
                  ticket = task.head % group_size(p) * blocks + task.first / QUERY_BLOCK;
    const matrix terms = prefix_terms_of(job, task.sequence, kv_head);
    if (job->locks)
        acquire(&job->prefix_locks[task.sequence * p->kv_heads + kv_head], ticket);
    if (ticket == 0)
        memset(terms.data, 0,
               (size_t)(prefix_length(p, task.sequence) * terms.row) * sizeof(float));
    key_chunk c = first_chunk(block);
    for (; c.key < block->own_key; c = next_chunk(block, c)) {
        if (!t->is_needed)
            continue;
        const matrix dk = submatrix(terms, c.key - block->prefix_key, 0);
        differentiate_chunk(job, t, c);
        add_to_keys(block, c, dk, submatrix(dk, 0, block->size));
    }
    if (job->locks)
        release(&job->prefix_locks[task.sequence * p->kv_heads + kv_head]);
    return c;
}

/* For one key-value head. */
static void add_prefix_terms(void *argument, int64_t kv_head, orthic_context *worker) {
    const backward_job *job = argument;
    const attention_problem *p = job->problem;
    const kernel_table *kernels = kernels_of(worker);
    for (int64_t sequence = 0; sequence < p->sequences; sequence++) {
        const int64_t rows = length_of(p, sequence) > 0 ? prefix_length(p, sequence) : 0;
        const matrix terms = prefix_terms_of(job, sequence, kv_head);
        for (int64_t i = 0; i < rows; i++) {
            const int64_t at =
                (p->cu_seqlens[p->prefixes[sequence]] + i) * p->kv_stride + kv_head * p->head_size;
            const float *term = matrix_element(&terms, i, 0);
            kernels->add_scaled(job->gradients.dk + at, term, NULL, p->head_size);
            kernels->add_scaled(job->gradients.dv + at, term + p->head_size, NULL, p->head_size);
        }
    }
}

static void load_block(const backward_job *job, backward_task *t) {
    const attention_problem *p = job->problem;
    const query_block *block = &t->block;
    block_buffers *buffers = &t->block.buffers;
    const matrix q = load_queries(block, p->q),
                 out = load_rows(block, p->out, block->out_at, block->out_stride, block->count,
                                 buffers->out),
                 dout = by_rows(job->gradients.dout + block->out_at, block->out_stride);

    prepare_operand(block, q, true, &buffers->queries);
    prepare_operand(block, dout, true, &buffers->douts);
    for (int64_t i = 0; i < block->count; i++) {
        t->logsumexp[i] = p->logsumexp[block->logsumexp_at + i];
        t->delta[i] = block->kernels->dot(matrix_element(&dout, i, 0), matrix_element(&out, i, 0),
                                          block->size);
    }
}

/* What a block that is not needed would have overwritten. Later tasks wait for its locks. */
static void clear_block(const backward_job *job, attention_task task, const query_block *block) {
    const attention_gradients *g = &job->gradients;
    const size_t bytes = (size_t)block->size * sizeof(float);
    for (int64_t i = 0; i < block->count; i++) {
        const int64_t key_at = block->key_at + (task.first + i) * block->kv_stride;
        memset(g->dq + block->q_at + i * block->q_stride, 0, bytes);
        if (block->leads_group)
            memset(g->dk + key_at, 0, bytes), memset(g->dv + key_at, 0, bytes);
    }
}

/* Overwrites the task's rows of dq, and adds its terms to dk and dv. */
static void backward_block(const backward_job *job, attention_task task, orthic_context *worker) {
    const attention_problem *p = job->problem;
    const attention_gradients *g = &job->gradients;
    backward_task t = {.block = locate(p, worker, task), .is_needed = is_needed(p, task)};
    const query_block *block = &t.block;
    if (t.is_needed)
        load_block(job, &t);
    else
        clear_block(job, task, block);
    key_chunk c = block->own_key > 0 ? backward_prefix(job, task, &t) : first_chunk(block);
    while (c.keys > 0) {
        const int64_t key = c.key - block->own_key, at = chunk_offset(block, c);
        if (t.is_needed)
            differentiate_chunk(job, &t, c);
        if (job->locks)
            acquire(lock_of(job, task, key), ticket_of(p, task, key));
        if (t.is_needed)
            add_to_keys(block, c, by_rows(g->dk + at, p->kv_stride),
                        by_rows(g->dv + at, p->kv_stride));
        c = next_chunk(block, c);
        if (job->locks && (c.keys == 0 || c.key % QUERY_BLOCK == 0))
            release(lock_of(job, task, key));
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
        const int64_t length = length_of(p, sequence),
                      keys = length + 2 * prefix_length(p, sequence);
        const double work = (double)length * (double)(p->window ? min_i64(keys, p->window) : keys);
        total += work * (double)p->kv_heads, largest = fmax(largest, work);
    }
    const double ideal = total / threads,
                 rounds = (double)ceil_div(p->sequences * p->kv_heads, threads);
    return threads == 1 || 0.9 * fmin(rounds * largest, ideal + largest) <= ideal;
}

static void run_pipeline(orthic_context *context, backward_job *job, arena *memory) {
    const attention_problem *p = job->problem;
    const int64_t of_keys = first_slot(p, p->sequences) * p->kv_heads,
                  locks = of_keys + p->sequences * p->kv_heads;
    job->pipeline = attention_plan_pipeline(p, memory);
    job->locks = arena_take(memory, locks, sizeof *job->locks);
    job->prefix_locks = job->locks + of_keys;
    for (int64_t i = 0; i < locks; i++)
        atomic_init(&job->locks[i].serving, 0);
    parallel_for_in_order(context, job->pipeline.tasks, backward_pipelined, job);
}

/* Both splits add the same terms in the same order. A whole group keeps dk and dv in one cache. */
void attention_backward(orthic_context *context, const attention_problem *problem,
                        const attention_gradients *gradients) {
    backward_job job = {.problem = problem, .gradients = *gradients};
    arena memory = {.base = context->scratch.data};
    if (problem->prefixes) {
        job.term_rows = arena_take(&memory, problem->sequences, sizeof *job.term_rows);
        for (int64_t i = 0, row = 0; i < problem->sequences; row += prefix_length(problem, i++))
            job.term_rows[i] = row;
    }
    if (groups_are_balanced(problem, context->threads))
        parallel_for(context, problem->sequences * problem->kv_heads, backward_group, &job);
    else
        run_pipeline(context, &job, &memory);
    if (problem->prefixes)
        parallel_for(context, problem->kv_heads, add_prefix_terms, &job);
}
