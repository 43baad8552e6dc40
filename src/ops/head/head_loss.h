/* The output head and its cross-entropy, fused: logits exist for one chunk of rows at a time. */
#pragma once

#include "ops/linear/linear.h"

enum { IGNORED_TARGET = -1 };

typedef struct {
    linear_problem head;    /* outputs is the vocabulary, and y has room for a chunk */
    int64_t chunk_rows;     /* the most in one */
    const int32_t *targets; /* [rows]: below the vocabulary, or IGNORED_TARGET */
    /* The gradients of gradient_weight times the summed loss; 0 skips them. */
    float gradient_weight;
    float *dx;      /* overwritten; apart from x */
    float *dweight; /* added to if `accumulate`; NULL skips it */
    bool accumulate;
} head_loss_problem;

/* The number of rows to choose for chunk_rows. */
int64_t head_loss_chunk_rows(int64_t rows, int64_t vocabulary);

/* Returns the sum of the losses of the rows that are not ignored. */
double head_loss(orthic_context *context, const head_loss_problem *problem);
