/* Looks up rows of a table[vocab, width]. Every token must be below vocab. */
#pragma once

#include "ops/embedding_bag.h"

typedef struct {
    int64_t rows, vocab, width;
    const int32_t *tokens; /* [rows] */
    bool is_scaled;        /* by the square root of the width */
    /* Learned positions: unless the table is NULL, each row gains the table's row at its position.
     */
    const float *position_table; /* [max_positions, width] */
    const int32_t *positions;    /* [rows] */
    int64_t max_positions;
} embedding_problem;

/* The table is float32, bfloat16 or quantized. */
void embedding_forward(orthic_context *context, const embedding_problem *problem, matrix table,
                       float *out);

void embedding_backward(orthic_context *context, const embedding_problem *problem,
                        const float *dout, table_gradient gradient);

/* For the table of positions: adds to dtable if `accumulate`, and otherwise overwrites all of it.
 */
void embedding_positions_backward(orthic_context *context, const embedding_problem *problem,
                                  const float *dout, float *dtable, bool accumulate);
