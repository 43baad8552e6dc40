/* Causal softmax attention over packed sequences. Scores exist for one block of queries and a few
 * hundred keys at a time; the backward pass recomputes them. A sequence's results depend neither on
 * the threads nor on the other sequences. */
#pragma once

#include "kernels/kernels.h"

enum { NO_PREFIX = -1 };

/* Matrices have a row per token, with the heads side by side. */
typedef struct {
    int64_t sequences;
    const int64_t *cu_seqlens; /* [sequences + 1], from 0: where each starts in q and out */
    /* NULL, or [sequences]: NO_PREFIX, or an earlier sequence that this one continues. That has no
     * prefix itself, and its keys come before this one's own. */
    const int64_t *prefixes;
    /* Which rows of out are needed: those from first_query on, which starts a sequence, and among
     * them `queries` unless that is NULL. The others may stay unwritten, and their dout counts as
     * zero: it must be so from first_query on. */
    int64_t first_query, query_count;
    const int32_t *queries;  /* [query_count], rising */
    int64_t heads, kv_heads; /* heads / kv_heads adjacent heads of q share one of k and v */
    int64_t head_size;
    int64_t score_divisor; /* scores are divided by its square root */
    int64_t window; /* a query sees itself and window - 1 keys before it; with 0, all before it */
    orthic_dtype dtype; /* of q, k, v and out: float32 or bfloat16 */
    /* Float32, or the 16-bit format of the products between a whole block of queries and the keys
     * before it. A head is then no wider than that microkernel's kc. */
    operand_format arithmetic;
    const void *q, *k, *v;
    int64_t q_stride, kv_stride;
    void *out;        /* [rows, heads * head_size] */
    float *logsumexp; /* [heads, length] for each sequence in turn */
} attention_problem;

/* In float32. */
typedef struct {
    const float *dout;   /* like out */
    float *dq, *dk, *dv; /* like q, k and v; overwritten */
    /* Scratch, with prefixes: [2 kv_heads head_size] for each row of each sequence's prefix. */
    float *prefix_terms;
} attention_gradients;

/* What both passes need of each worker's scratch. `may_round` allows any arithmetic. */
int64_t attention_worker_bytes(int64_t head_size, bool may_round);
/* What the backward pass needs of the context's scratch. */
int64_t attention_shared_bytes(int64_t rows, int64_t sequences, int64_t kv_heads);

void attention_forward(orthic_context *context, const attention_problem *problem);

/* After the forward pass of the same problem. */
void attention_backward(orthic_context *context, const attention_problem *problem,
                        const attention_gradients *gradients);

/* A task of either pass: one head's queries from `first` on, QUERY_BLOCK at most. There are none if
 * `first` is past the sequence's end. The functions below let a test model the threads' load. */
typedef struct {
    int64_t sequence, head, first;
} attention_task;

/* The forward pass gives these to parallel_for. */
int64_t attention_forward_task_count(const attention_problem *problem);
attention_task attention_forward_task(const attention_problem *problem, int64_t index);

/* The backward pass starts these in order, unless whole groups of heads load the threads evenly. */
typedef struct {
    int64_t tasks, blocks;
    attention_task *order; /* [blocks], for head 0 */
} attention_pipeline;

/* Takes at most attention_shared_bytes, of an arena that has memory. */
attention_pipeline attention_plan_pipeline(const attention_problem *problem, arena *memory);
attention_task attention_pipeline_task(const attention_problem *problem,
                                       const attention_pipeline *pipeline, int64_t index);
