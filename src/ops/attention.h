/* Causal softmax attention with scale 1 / sqrt(head_size). Scores exist for one block of queries
 * at a time; the backward pass computes them again. */
#pragma once

#include "kernels/kernels.h"

/* Matrices have a row per token, sequence after sequence, with the heads side by side. The queries
 * are the last `queries` of each sequence's `keys` tokens, as in sampling from a cache. */
typedef struct {
    int64_t batch, heads, head_size, queries, keys;
    const float *q, *k, *v; /* [batch * queries], [batch * keys] and [batch * keys] rows */
    int64_t qkv_stride;
    float *out;       /* [batch * queries, heads * head_size] */
    float *logsumexp; /* [batch, heads, queries]: the logarithm of each softmax's denominator */
    int64_t group;    /* so many adjacent heads of q share one of k and v */
} attention_problem;

typedef struct {
    const float *dout;   /* like out */
    float *dq, *dk, *dv; /* like q, k and v; overwritten */
} attention_gradients;

/* What both passes need of each worker's scratch. */
int64_t attention_scratch_bytes(int64_t keys, int64_t head_size);

void attention_forward(orthic_context *context, const attention_problem *problem);

/* After the forward pass of the same problem, which must have queries == keys. */
void attention_backward(orthic_context *context, const attention_problem *problem,
                        const attention_gradients *gradients);
