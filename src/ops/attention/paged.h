/* Causal attention of new tokens to a paged key-value cache, for generation. A query's result
 * depends on its own sequence's tokens alone: not on how they were cut into batches, nor on the
 * other sequences or the threads. */
#pragma once

#include "kernels/kernels.h"

/* A page holds so many consecutive tokens of a sequence. For each layer and each key-value head it
 * has the keys [head_size, PAGE_TOKENS], and then the values [PAGE_TOKENS, head_size]. */
enum { PAGE_TOKENS = 64 };

typedef struct {
    void **pages;
    int64_t length; /* in tokens */
} paged_sequence;

/* q, k and v have a row for each new token, with the heads side by side. */
typedef struct {
    int64_t sequences;
    const int64_t *cu_seqlens;    /* [sequences + 1], from 0: where each starts in those rows */
    const paged_sequence *cached; /* [sequences]; their lengths count the new tokens too */
    int64_t layer;
    orthic_dtype dtype; /* of the pages: float32 or float16 */
    int64_t heads, kv_heads, head_size, score_divisor, window; /* as in attention.h */
    const float *q, *k, *v;
    int64_t stride; /* of all three */
    float *out;     /* [rows, heads * head_size] */
} paged_attention_problem;

/* Of each worker's scratch. `group` heads of q share one of k and v. */
int64_t paged_attention_worker_bytes(int64_t group, int64_t head_size);

/* Also stores k and v in the pages. */
void paged_attention(orthic_context *context, const paged_attention_problem *problem);
