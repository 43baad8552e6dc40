/* Looks up rows of a table[vocab, width]. Every token must be below vocab. */
#pragma once

#include "kernels/kernels.h"

typedef struct {
    int64_t rows, vocab, width;
    const int32_t *tokens;  /* [rows] */
    const float *positions; /* NULL, or [length, width]: added to each run of `length` rows */
    int64_t length;
} embedding_problem;

void embedding_forward(orthic_context *context, const embedding_problem *problem,
                       const float *table, float *out);

/* Adds to dtable if `accumulate`, and otherwise overwrites all of it. */
void embedding_backward(orthic_context *context, const embedding_problem *problem,
                        const float *dout, float *dtable, bool accumulate);
