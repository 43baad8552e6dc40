/* Sums of rows of a table[table_rows, width], as in PyTorch's EmbeddingBag. */
#pragma once

#include "kernels/kernels.h"

enum { NO_ROW = -1 };

typedef struct {
    int64_t rows, bag_size, table_rows, width;
    const int32_t *indices; /* [rows, bag_size]: each below table_rows, or NO_ROW */
    float scale;            /* of each sum */
} embedding_bag;

/* Adds to out[rows, width], of float32 or bfloat16. The table may also be quantized. */
void embedding_bag_forward(orthic_context *context, const embedding_bag *problem, matrix table,
                           matrix out);

/* A gradient is sparse if it has `touched`, a flag for each row of the table. Only the flagged rows
 * of `values` are then written, and the others count as zeros whatever they hold. */
typedef struct {
    float *values;
    uint8_t *touched;
    bool accumulate; /* otherwise the whole gradient is replaced */
} table_gradient;

/* `dout` is float32. */
void embedding_bag_backward(orthic_context *context, const embedding_bag *problem, matrix dout,
                            table_gradient gradient);
